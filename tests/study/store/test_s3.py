"""A store on a real S3 server is the store that a folder holds."""

import pytest
import xarray as xr

import svmstudy
from helpers import chunk_files, study
from svmstudy import open_results
from svmstudy.store.storage import storage_at

pytestmark = pytest.mark.slow

AWKWARD = "swept é 100%25 #1 a+b&c"


def keys_of(store):
    bucket = storage_at(store)
    return {key.removeprefix(f"{bucket.root}/") for key in bucket.client.below(bucket.root)}


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_store_is_made_grown_replaced_and_read_as_in_a_folder(s3, run, tmp_path):
    s3, folder = s3.replace("s.zarr", f"{AWKWARD}.zarr"), tmp_path / "s.zarr"
    wider = {"n_lambda": [2**-4, 2**-7, 2**-10], "metrics": ["default", "curve"]}
    for scenario, replaced in [
        (study(), []),
        (study(wider, replicates=3), []),
        (study({"loss": "absolute"}), ["m"]),
    ]:
        scenario["distributions"] = {"é x": {"name": "tent"}}
        ours, theirs = (run(scenario, store, replace=replaced) for store in (s3, folder))
        xr.testing.assert_identical(ours, theirs)
        assert svmstudy.status(s3).ok
        assert svmstudy.verify(s3).checked == len(chunk_files(folder))
        files = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
        assert keys_of(s3) == files
    (aside,) = storage_at(f"{s3}.replaced").list("")
    (on_disk,) = tmp_path.glob("s.zarr.replaced/*")
    xr.testing.assert_identical(open_results(f"{s3}.replaced/{aside}"), open_results(on_disk))
