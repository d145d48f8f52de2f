import resource

import psutil
import pytest

from svmstudy import InputError
from svmstudy.numerics import available_memory, require_square_memory
from svmstudy.numerics.memory import room_in_cgroups

SLURM_VERSION_2 = {
    "proc/self/cgroup": "0::/slurm/job_7/step_batch/task_0\n",
    "sys/fs/cgroup/slurm/job_7/step_batch/task_0/memory.max": "max\n",
    "sys/fs/cgroup/slurm/job_7/memory.max": "1000\n",
    "sys/fs/cgroup/slurm/job_7/memory.stat": "anon 250\nfile 700\nshmem 50\n",
    "sys/fs/cgroup/slurm/job_8/memory.max": "10\n",
}
SLURM_VERSION_1 = {
    "proc/self/cgroup": "5:cpu,cpuacct:/\n4:memory:/slurm/job_7/step_batch\n0::/\n",
    "sys/fs/cgroup/memory/slurm/job_7/step_batch/memory.limit_in_bytes": "9223372036854771712\n",
    "sys/fs/cgroup/memory/slurm/job_7/step_batch/memory.stat": "total_rss 100\n",
    "sys/fs/cgroup/memory/slurm/job_7/memory.limit_in_bytes": "1000\n",
    "sys/fs/cgroup/memory/slurm/job_7/memory.stat": "rss 0\ntotal_cache 700\ntotal_rss 300\n",
}
CONTAINER = {
    "proc/self/cgroup": "0::/a/path/of/the/host\n",
    "sys/fs/cgroup/memory.max": "1000\n",
    "sys/fs/cgroup/memory.stat": "anon 300\n",
}


@pytest.mark.parametrize("files", [SLURM_VERSION_2, SLURM_VERSION_1, CONTAINER])
def test_the_room_is_the_jobs_limit_less_what_the_job_holds(files, tmp_path):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert min(room_in_cgroups(tmp_path)) == 700


def test_a_system_without_cgroups_sets_no_limit(tmp_path):
    assert not list(room_in_cgroups(tmp_path))


def test_a_limit_on_the_address_space_counts():
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**29, before[1]))
    try:
        assert 2**28 < available_memory() < 2**30
        with pytest.raises(InputError, match=r"needs 1\.2 GB"):
            require_square_memory(12_000, 1)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
