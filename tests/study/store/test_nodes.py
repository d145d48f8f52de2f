"""Zarr itself is the reference for what `store/nodes.py` writes and reads."""

import json

import numpy as np
import pytest
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from helpers import contents, study
from svmstudy import load_scenario
from svmstudy.store.chunks import ZSTD_LEVEL
from svmstudy.store.nodes import array_document, coordinate_files, coordinate_values
from svmstudy.store.prepare import prepare_store

COORDINATES = {
    "a scalar": ([], 0.25, ()),
    "zeros": (["a"], [0.0, 0.0], (2,)),
    "text": (["a"], ["hinge", "", "x²"], (3,)),
    "huge integers": (["a"], np.array([2**63, 2**63 + 1], "u8"), (2,)),
    "part of a chunk": (["replicate"], range(5), (2**16,)),
    "several chunks": (["n", "a"], np.r_[np.nan, :259].reshape(130, 2), (64, 2)),
}


@pytest.mark.parametrize(("dimensions", "values", "chunks"), COORDINATES.values(), ids=COORDINATES)
def test_a_coordinate_has_the_files_that_zarr_gives_it(tmp_path, dimensions, values, chunks):
    values, attributes = np.asarray(values), {"parameter": "é"}
    zarr.create_array(
        tmp_path / "a",
        shape=values.shape,
        dtype=str if values.dtype.kind == "U" else values.dtype,
        chunks=chunks,
        compressors=[ZstdCodec(), Crc32cCodec()],
        dimension_names=dimensions,
        attributes=attributes,
        config={"write_empty_chunks": True},
    )[...] = values
    files = contents(tmp_path)
    assert coordinate_files("a", dimensions, values, attributes) == files
    found = coordinate_values("a", json.loads(files["a/zarr.json"]), files)
    np.testing.assert_equal(found.tolist(), values.tolist())


def test_results_have_the_metadata_that_zarr_gives_them(tmp_path):
    zarr.create_array(
        tmp_path,
        shape=(2, 6),
        chunks=(1, 3),
        dtype="<f8",
        fill_value=np.nan,
        compressors=[ZstdCodec(level=ZSTD_LEVEL), Crc32cCodec()],
        chunk_key_encoding={"name": "default", "separator": "."},
        dimension_names=["n", "replicate"],
    )
    theirs = json.loads((tmp_path / "zarr.json").read_text())
    assert array_document(["n", "replicate"], (2, 6), (1, 3), {}) == theirs


@pytest.mark.filterwarnings("ignore:Consolidated metadata is currently not part")
def test_the_root_is_what_zarr_consolidates(tmp_path):
    prepare_store(
        store := tmp_path / "s.zarr", load_scenario(study({"metrics": ["default", "curve"]}))
    )
    ours = json.loads((store / "zarr.json").read_text())
    zarr.consolidate_metadata(store)
    assert json.loads((store / "zarr.json").read_text()) == ours
