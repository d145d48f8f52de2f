"""Groups and small arrays in Zarr's format 3, byte for byte as Zarr writes them.

Zarr's own calls each pass through an event loop, and took most of the time of opening a store.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numcodecs import VLenUTF8

from .chunks import ZSTD_LEVEL, Files, compressed, decoded

Document = dict[str, Any]  # what a node's `zarr.json` holds

# Axes that grow have chunks of a fixed length, so that the old metadata can read the new files.
GROWING_CHUNKS = {"n": 64, "replicate": 2**16}
ZEROS = {"string": "", "int64": 0, "uint64": 0, "float64": 0.0}


def as_file(document: Document) -> bytes:
    return json.dumps(document, indent=2).encode()


def group_document(attributes: dict[str, Any]) -> Document:
    return {"attributes": attributes, "zarr_format": 3, "node_type": "group"}


def root_document(attributes: dict[str, Any], entries: Mapping[str, Document]) -> Document:
    """With a copy of each node's. Zarr reads a group's children as one run, hence the order."""

    def consolidated(attributes: dict[str, Any], copies: dict[str, Document]) -> Document:
        return {
            "attributes": attributes,
            "zarr_format": 3,
            "consolidated_metadata": {
                "kind": "inline",
                "must_understand": False,
                "metadata": copies,
            },
            "node_type": "group",
        }

    def copy(entry: Document) -> Document:
        return consolidated(entry["attributes"], {}) if entry["node_type"] == "group" else entry

    order = sorted(entries, key=lambda node: (node.count("/"), node.split("/")))
    return consolidated(attributes, {node: copy(entries[node]) for node in order})


def chunk_grid(chunk_shape: Sequence[int]) -> dict[str, Any]:
    return {"name": "regular", "configuration": {"chunk_shape": [*chunk_shape]}}


def array_document(
    dimensions: Sequence[str],
    shape: Sequence[int],
    chunk_shape: Sequence[int],
    attributes: dict[str, Any],
    data_type: str | None = None,
) -> Document:
    """Of a coordinate with this `data_type`, or else of results."""
    as_bytes = {"name": "bytes", "configuration": {"endian": "little"}}
    zstd = {"level": 0 if data_type else ZSTD_LEVEL, "checksum": False}
    separator = "/" if data_type else "."
    return {
        "shape": [*shape],
        "data_type": data_type or "float64",
        "chunk_grid": chunk_grid(chunk_shape),
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": separator}},
        "fill_value": ZEROS[data_type] if data_type else "NaN",
        "codecs": [
            {"name": "vlen-utf8", "configuration": {}} if data_type == "string" else as_bytes,
            {"name": "zstd", "configuration": zstd},
            {"name": "crc32c"},
        ],
        "attributes": attributes,
        **({"dimension_names": [*dimensions]} if dimensions else {}),
        "zarr_format": 3,
        "node_type": "array",
        "storage_transformers": [],
    }


def chunks_of(node: str, entry: Document) -> Iterator[tuple[str, tuple[slice, ...]]]:
    """The key of each chunk of a coordinate, and the part of it that the chunk holds."""
    lengths = _chunk_shape(entry)
    counts = (-(-size // length) for size, length in zip(entry["shape"], lengths, strict=True))
    for index in np.ndindex(*counts):
        part = (slice(i * each, (i + 1) * each) for i, each in zip(index, lengths, strict=True))
        yield "/".join([node, "c", *map(str, index)]), (*part,)


def coordinate_files(
    node: str, dimensions: Sequence[str], values: Any, attributes: dict[str, Any]
) -> Files:
    """Zarr would leave out a chunk of zeros, which then cannot be told from a lost one."""
    values = np.asarray(values)
    data_type = "string" if values.dtype.kind in "UT" else values.dtype.name
    lengths = [GROWING_CHUNKS.get(*each) for each in zip(dimensions, values.shape, strict=True)]
    entry = array_document(dimensions, values.shape, lengths, attributes, data_type)
    files = {f"{node}/zarr.json": as_file(entry)}
    for key, part in chunks_of(node, entry):
        chunk = np.zeros(lengths, _dtype(entry))
        chunk[_corner(values[part])] = values[part]
        plain = VLenUTF8().encode(chunk.astype(object)) if data_type == "string" else chunk.ravel()
        files[key] = compressed(plain, level=0)
    return files


def coordinate_values(node: str, entry: Document, files: Mapping[str, bytes | None]) -> Any:
    """An absent chunk holds zeros. A ValueError says that one does not fit the entry."""
    values = np.zeros(entry["shape"], _dtype(entry))
    for key, part in chunks_of(node, entry):
        if data := files.get(key):
            plain, is_text = decoded(data), entry["data_type"] == "string"
            chunk = VLenUTF8().decode(plain) if is_text else np.frombuffer(plain, values.dtype)
            values[part] = chunk.reshape(_chunk_shape(entry))[_corner(values[part])]
    return values


def _chunk_shape(entry: Document) -> list[int]:
    return list(entry["chunk_grid"]["configuration"]["chunk_shape"])


def _corner(values: Any) -> tuple[slice, ...]:
    """Where they lie in a chunk that they need not fill."""
    return tuple(map(slice, values.shape))


def _dtype(entry: Document) -> np.dtype[Any]:
    if (name := entry["data_type"]) not in ZEROS:
        raise ValueError(f"a coordinate of type {name}")
    return np.dtypes.StringDType() if name == "string" else np.dtype(name).newbyteorder("<")
