import pytest
from distributed import LocalCluster


@pytest.fixture(scope="module")
def cluster():
    """A Dask cluster in the test process that others can reach, which saves them starting one."""
    http = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    sizes = {"n_workers": 1, "threads_per_worker": 1, "processes": False}
    with LocalCluster(host="127.0.0.1", protocol="tcp", **sizes, **http) as cluster:
        yield cluster
