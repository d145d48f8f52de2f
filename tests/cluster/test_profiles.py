import gc
import os
import shlex
from pathlib import Path

import pytest
from dask_jobqueue.htcondor import HTCondorJob

from helpers import SMALL_TOML, chunk_files, cli
from svmstudy import InputError
from svmstudy.cluster.jobqueue import JobPool, cluster_options
from svmstudy.cluster.keys import with_new_keys
from svmstudy.cluster.profile import load_profile
from svmstudy.cluster.slurm import SlurmJob
from svmstudy.cluster.submission import SlurmStudy

AWKWARD = "it's 100% $(touch x) é"
PROFILE = """\
scheduler = "slurm"
jobs = 2
[options]
cores = 4
memory = "1GiB"
"""


@pytest.fixture
def dry_run(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.toml").write_text(SMALL_TOML)

    def dry_run(profile, expect=0):
        (tmp_path / "p.toml").write_text(profile)
        return command("submit", "s.toml", "--cluster", "p.toml", "--dry-run", expect=expect)

    return dry_run


def arguments_of(printed):
    """Those of the array's sbatch, and those of the report's."""
    return [{*shlex.split(line)} for line in printed.splitlines() if line.startswith("sbatch")]


def profile_of(text, folder):
    (folder / "p.toml").write_text(text)
    return load_profile(str(folder / "p.toml"))


def test_a_dry_run_quotes_names_and_changes_nothing(tmp_path, command, monkeypatch):
    folder = tmp_path / AWKWARD
    folder.mkdir()
    (folder / "s.toml").write_text(SMALL_TOML.replace("small", AWKWARD))
    monkeypatch.chdir(folder)
    printed = command("submit", "s.toml", "--cluster", "slurm", "--replicates", 8, "--dry-run").out
    array, report = arguments_of(printed)
    assert "--array=0,1,2,3,4,5,6,7" in array
    assert any(word.startswith(f"--job-name=svmstudy-{AWKWARD}-") for word in array)
    shard = next(line for line in printed.splitlines() if "--shard" in line)
    assert str(folder / "s.toml") in shlex.split(shard)
    assert "--dependency=afterany:ARRAY_JOB_ID" in report
    assert os.listdir() == ["s.toml"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"slurm"', '"slurn"', 'Did you mean "slurm"'),
        ("cores = 4", "", '"cores" is missing'),
        ('"1GiB"', '"4000"', "with a unit"),
        ("cores", 'waltime = "1h"\ncores', 'Did you mean "walltime"'),
        ("cores", 'walltime = "2 weeks"\ncores', "options.walltime: it takes 45s, 90m"),
        ("cores", "python = 3\ncores", "options.python: "),
        ("cores", "job_extra_directives = {a = 1}\ncores", "options.job_extra_directives: "),
    ],
)
def test_a_bad_profile_names_its_cause(dry_run, old, new, cause):
    assert cause in dry_run(PROFILE.replace(old, new), expect=2).err


@pytest.mark.parametrize(
    ("written", "passed", "reading"),
    [
        ('"90m"', "01:30:00", None),
        ('"2d"', "48:00:00", None),
        ('"1-02:03:04"', "26:03:04", None),
        ("01:00:00", "01:00:00", None),
        ('"2-12"', "2-12", None),
        ('"UNLIMITED"', "UNLIMITED", None),
        ('"01:00"', "01:00", "1 min 0 s"),
        ("90", "90", "90 min 0 s"),
        ('"0"', "0", "no limit"),
    ],
)
def test_a_walltime_takes_units_and_an_ambiguous_one_is_read_out(dry_run, written, passed, reading):
    printed = dry_run(f"{PROFILE}walltime = {written}\n")
    assert all(f"--time={passed}" in job for job in arguments_of(printed.out))
    assert f'walltime "{passed}" as {reading}.' in printed.err if reading else not printed.err


@pytest.mark.parametrize(
    ("scheduler", "written", "passed"),
    [("lsf", "90m", "01:30"), ("lsf", "01:00:01", "01:01"), ("pbs", "1h30m", "01:30:00")],
)
def test_a_walltime_is_put_in_each_schedulers_form(scheduler, written, passed, tmp_path):
    text = PROFILE.replace("slurm", scheduler) + f'walltime = "{written}"\n'
    assert profile_of(text, tmp_path).options["walltime"] == passed


@pytest.mark.parametrize(
    ("line", "passed"),
    [
        ("", ["--mem=1024M"]),
        ('job_extra_directives = ["--mem-bind=local"]', ["--mem=1024M"]),
        ('job_mem = "3G"', ["--mem=3G"]),
        ('job_extra_directives = ["--mem-per-cpu=2G"]', []),
        ('job_extra_directives = "--mem-per-gpu 2G"', []),
        ('job_extra_directives = ["--mem=0"]', []),
        ('job_directives_skip = ["--mem"]', []),
    ],
)
def test_memory_is_asked_for_in_one_way(dry_run, line, passed):
    for job in arguments_of(dry_run(PROFILE + line).out):
        assert [argument for argument in job if argument.startswith("--mem")] == passed


def test_the_report_gets_the_memory_of_a_shard_when_memory_is_by_the_cpu(dry_run):
    printed = dry_run(PROFILE + 'job_extra_directives = ["--mem-per-cpu=2G"]')
    assert all("--cpus-per-task=4" in job for job in arguments_of(printed.out))


def test_the_report_follows_the_array_to_its_cluster(tmp_path):
    array = SlurmJob.parse("Your quota is 90% used\n4711;north\n")
    jobs = SlurmStudy(profile_of(PROFILE, tmp_path), "s", tmp_path / "s.toml", tmp_path / "s.zarr")
    assert {"--dependency=afterany:4711", "--clusters=north"} <= {*jobs.report(array).arguments}
    assert SlurmJob.parse("4711\n").where == []
    with pytest.raises(InputError, match="no job number"):
        SlurmJob.parse("")


def test_htcondor_takes_its_directives_as_a_table(tmp_path):
    lines = """disk = "1GB"\njob_extra_directives = { "+JobFlavour" = '"espresso"' }"""
    profile = profile_of(PROFILE.replace("slurm", "htcondor") + lines, tmp_path)
    options = cluster_options(profile, tmp_path)
    del options["silence_logs"], options["scheduler_options"], options["job_cls"]  # not a job's
    assert '\n+JobFlavour = "espresso"\n' in HTCondorJob(name="w", **options).job_script()


@pytest.mark.filterwarnings("ignore:OAR Job memory")  # dask-jobqueue's advice on a site's set-up
@pytest.mark.parametrize("scheduler", ["slurm", "pbs", "moab", "htcondor", "sge", "lsf", "oar"])
def test_keys_stand_in_a_script_only_where_others_cannot_read_it(scheduler, tmp_path, caplog):
    caplog.set_level("DEBUG")
    lines = f'shared_temp_directory = "{tmp_path}"\n' + 'disk = "1GB"' * (scheduler == "htcondor")
    profile = profile_of(PROFILE.replace("slurm", scheduler) + lines, tmp_path)
    with with_new_keys(profile, cluster_options(profile, tmp_path), tmp_path) as options:
        ours = Path(options["security"].tls_worker_key)
        key = ours.read_text().splitlines()[1]
        del options["silence_logs"], options["scheduler_options"], options["shared_temp_directory"]
        job = options.pop("job_cls")("tls://127.0.0.1:1", name="w", **options)
        with job.job_file() as file:
            script = Path(file).read_text()
            assert not (os.stat(file).st_mode | ours.parent.stat().st_mode) & 0o077
    assert not ours.parent.exists()
    assert key not in caplog.text
    assert (key in script) == (scheduler in ("slurm", "pbs", "moab")) == (str(ours) not in script)
    assert (f"transfer_input_files = {ours}\n" in script) == (scheduler == "htcondor")


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ('interface = "absent0"', "not a valid network interface"),
        ('interface = "lo"\nqeue = "short"', "unexpected keyword argument 'qeue'"),
        ('interface = "lo"\npython = "/no/python"', "cannot submit a job: .*/no/python"),
    ],
)
def test_a_pool_that_cannot_start_says_why_and_leaves_no_keys(lines, cause, tmp_path):
    text = PROFILE.replace("slurm", "local") + f'shared_temp_directory = "{tmp_path}"\n{lines}'
    pool = JobPool(profile_of(text, tmp_path), tmp_path / "s.zarr")
    with pytest.raises(InputError, match=cause), pool.connect():
        pass
    gc.collect()
    assert not list(tmp_path.glob(".svmstudy-keys-*"))


@pytest.mark.slow
def test_the_local_scheduler_runs_a_study(tmp_path):
    (tmp_path / "s.toml").write_text(SMALL_TOML)
    lines = f'interface = "lo"\nshared_temp_directory = "{tmp_path}"\n'
    text = PROFILE.replace("slurm", "local").replace("jobs = 2", "jobs = 1") + lines
    (tmp_path / "p.toml").write_text(text.replace("cores = 4", "cores = 1"))
    cli("run", "s.toml", "--cluster", "p.toml", cwd=tmp_path)
    assert len(chunk_files(tmp_path / "results/small.zarr")) == 6


@pytest.mark.parametrize("line", ["job_cpu = 8", 'job_directives_skip = ["--cpus"]'])
def test_a_shard_starts_a_worker_for_each_core_however_many_cpus_its_job_books(dry_run, line):
    shard = next(each for each in dry_run(PROFILE + line).out.splitlines() if "--shard" in each)
    assert " --workers 4 " in shard


def test_batch_jobs_limit_accelerate_to_one_thread(tmp_path):
    options = cluster_options(profile_of(PROFILE, tmp_path), tmp_path)
    assert "export VECLIB_MAXIMUM_THREADS=1" in options["job_script_prologue"]
