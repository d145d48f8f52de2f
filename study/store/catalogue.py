"""The root's `zarr.json`, whose consolidated metadata is the one record of what a store holds."""

import json
import os
import warnings
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.buffer import cpu
from zarr.storage import MemoryStore

from ..errors import DamagedStoreError, InputError, require
from ..paths import user_path
from .chunks import ADVICE, ResultArray
from .files import write_whole

FORMAT = 2
FORMAT_KEY = "svmstudy_format"
LAYOUT_KEY = "layout"  # the attribute that only a group's later pieces have


def piece_name(group: str, number: int) -> str:
    return group if number == 1 else f"{group}+{number}"


def group_document(attributes: dict[str, Any]) -> dict[str, Any]:
    return {"attributes": attributes, "zarr_format": 3, "node_type": "group"}


def root_of(path: str | os.PathLike[str]) -> Path:
    """For a path as a user gives it."""
    wrong = f"expected the path of a store, got a {type(path).__name__}"
    require(isinstance(path, str | os.PathLike), wrong)
    return user_path(path).resolve()


def read_node(file: Path) -> dict[str, Any]:
    """A `zarr.json` without its copies of other nodes. Empty if it is lost or unreadable."""
    return _own_metadata(_read_json(file))


def _read_json(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, ValueError):
        return None


def _own_metadata(document: Any) -> dict[str, Any]:
    if not (isinstance(document, dict) and {"node_type", "attributes"} <= document.keys()):
        return {}
    return {key: value for key, value in document.items() if key != "consolidated_metadata"}


def _is_result(node: dict[str, Any]) -> bool:
    return {"identity", "fields"} <= {*node.get("attributes", ())}


def nodes_on_disk(root: Path, group: str) -> dict[str, Any]:
    """A piece's entries as its own files give them, whatever the root says."""
    nodes = [group, *(f"{group}/{folder.name}" for folder in (root / group).glob("*/"))]
    found = {node: read_node(root / node / "zarr.json") for node in nodes}
    readable = {node: document for node, document in found.items() if document}
    return {group.partition("/")[0]: group_document({}), **readable}


@dataclass
class Catalogue:
    """`entries` holds the metadata of each node by its path.

    A group is stored as one or more pieces, of which the first has the group's own path.
    """

    root: Path
    attributes: dict[str, Any]
    entries: dict[str, Any]

    @classmethod
    def empty(cls, root: Path) -> "Catalogue":
        return cls(root, {FORMAT_KEY: FORMAT, "groups": "[]"}, {})

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> "Catalogue":
        return cls.read(root_of(path))

    @classmethod
    def read(cls, root: Path) -> "Catalogue":
        require(root.exists(), f"{root}: no such store")
        document = _read_json(root / "zarr.json")
        attributes = _own_metadata(document).get("attributes", {})
        if attributes.get(FORMAT_KEY, FORMAT) > FORMAT:
            raise InputError(
                f"{root}: the store has format {attributes[FORMAT_KEY]}, and this svmstudy reads "
                f"up to format {FORMAT}. Upgrade svmstudy"
            )
        if FORMAT_KEY in attributes:
            with suppress(KeyError):
                copies = document["consolidated_metadata"]["metadata"]
                entries = {node: _own_metadata(copy) for node, copy in copies.items()}
                if (catalogue := cls(root, attributes, entries))._is_whole():
                    return catalogue
        elif not any(_is_result(read_node(file)) for file in root.glob("*/*/result/zarr.json")):
            inside = ", ".join(sorted(path.name for path in root.glob("*.zarr"))[-10:])
            hint = f". It holds the stores {inside}" if inside else ""
            raise InputError(f"{root}: this is not an svmstudy store{hint}")
        raise DamagedStoreError(f"{root / 'zarr.json'} is lost or damaged. {ADVICE}")

    @classmethod
    def rebuilt(cls, root: Path) -> "Catalogue":
        """From the groups' own files. The name, the description and the order have no copy."""
        catalogue = cls.empty(root)
        folders = sorted(root.glob("*/*/result"))
        pieces = {folder.parent.relative_to(root).as_posix(): folder for folder in folders}
        for piece in pieces:
            alone = cls(root, {}, nodes_on_disk(root, piece))
            if alone._has_all_of(piece):
                catalogue.entries |= alone.entries
        firsts = [p for p in pieces if p in catalogue.entries and not catalogue.is_later_piece(p)]
        catalogue.describe(root.stem, "", firsts)
        for piece in sorted(pieces.keys() - {*catalogue.all_pieces}):
            if any(pieces[piece].glob("c.*")):  # without results, it is what a crash left half made
                raise DamagedStoreError(
                    f"{root}: the root's zarr.json is lost or damaged, and so is metadata of "
                    f"{piece} or of a piece before it. Restore either from a copy, or move that "
                    "group's folders away"
                )
            if piece in catalogue.entries:
                catalogue.remove(piece)
        return catalogue

    def _is_whole(self) -> bool:
        """Whether all results belong to a listed group, and each piece has all its entries."""
        try:
            pieces = self.all_pieces
        except (KeyError, TypeError, ValueError):
            return False
        arrays = [node for node, entry in self.entries.items() if _is_result(entry)]
        return len(arrays) == len(pieces) and all(map(self._has_all_of, pieces))

    def _has_all_of(self, piece: str) -> bool:
        try:  # each of these look-ups raises if its entry is broken
            self.array(piece).fields.index("status")
            self.spec(piece)
            json.loads(self.group_attributes(piece).get(LAYOUT_KEY, "{}"))
            self.coordinate_chunks(piece)
            return all(self.entries[node] for node in self.nodes_of(piece))
        except (ArithmeticError, KeyError, TypeError, ValueError):
            return False

    def describe(self, name: str, description: str, first: list[str]) -> None:
        """Name the study, and put the groups `first` before the others."""
        order = json.dumps([*dict.fromkeys([*first, *self.groups])], ensure_ascii=False)
        self.attributes |= {"name": name, "description": description, "groups": order}

    @property
    def groups(self) -> list[str]:
        """In the order in which scenarios listed them."""
        return [path for path in json.loads(self.attributes["groups"]) if path in self.entries]

    def is_later_piece(self, path: str) -> bool:
        return LAYOUT_KEY in self.entries.get(path, {}).get("attributes", ())

    def pieces(self, group: str) -> list[str]:
        """In the order in which they were made."""
        later = takewhile(self.is_later_piece, (piece_name(group, i) for i in count(2)))
        return [group, *later]

    @property
    def all_pieces(self) -> list[str]:
        return [piece for group in self.groups for piece in self.pieces(group)]

    def grids(self, piece: str) -> list[str]:
        return list(self.entries[f"{piece}/result"]["dimension_names"][2:-1])

    def raise_format(self) -> None:
        """Call it beside any change that release 1 would misread. The commit stores both."""
        self.attributes[FORMAT_KEY] = FORMAT

    def array(self, group: str) -> ResultArray:
        return ResultArray.described_by(self.root, group, self.entries)

    def arrays(self, group: str) -> list[ResultArray]:
        return [*map(self.array, self.pieces(group))]

    def group_attributes(self, group: str) -> dict[str, Any]:
        return dict(self.entries[group]["attributes"])

    def spec(self, group: str) -> dict[str, Any]:
        """Of the whole group, which its last piece describes."""
        return dict(json.loads(self.group_attributes(self.pieces(group)[-1])["spec"]))

    def names_code(self, group: str) -> bool:
        """Whether the group has an estimator or a user's code, and so needs its scenario."""
        spec = self.spec(group)
        parts = [spec["distribution"], *spec["method"].values()]
        for part in parts:  # which grows, since outliers are a distribution too
            parts += [part["outliers"]] if isinstance(part, dict) and "outliers" in part else []
        own_metric = any(":" in name for name in spec["method"].get("metrics", ()))
        return own_metric or any(isinstance(part, dict) and "code" in part for part in parts)

    def _results(self, group: str) -> list[str]:
        return ["result", *self.entries[f"{group}/result"]["attributes"].get("vectors", ())]

    def _coordinates(self, group: str) -> list[str]:
        names = []
        for array in (self.entries[f"{group}/{name}"] for name in self._results(group)):
            names += [*array["dimension_names"], *array["attributes"]["coordinates"].split()]
        return [*dict.fromkeys(names)]

    def nodes_of(self, group: str) -> list[str]:
        """Its distribution, itself and its arrays."""
        arrays = (f"{group}/{name}" for name in (*self._coordinates(group), *self._results(group)))
        return [group.partition("/")[0], group, *arrays]

    def coordinate_chunks(self, group: str) -> dict[Path, str]:
        """The files that hold the group's coordinates, each with the coordinate's name."""
        files = {}
        for name in self._coordinates(group):
            entry = self.entries[f"{group}/{name}"]
            lengths = entry["chunk_grid"]["configuration"]["chunk_shape"]
            counts = [
                -(-size // length) for size, length in zip(entry["shape"], lengths, strict=True)
            ]
            for index in np.ndindex(*counts):
                files[self.root.joinpath(group, name, "c", *map(str, index))] = name
        return files

    def restore_nodes(self, group: str) -> None:
        """Write each `zarr.json` of the group that is lost or unreadable, from its copy here."""
        for node in self.nodes_of(group):
            if not read_node(file := self.root / node / "zarr.json"):
                file.parent.mkdir(parents=True, exist_ok=True)
                write_whole(file, json.dumps(self.entries[node]).encode())

    def remove(self, group: str) -> dict[str, Any]:
        """Forget a group, and return its entries."""
        home = group.partition("/")[0]
        folders = tuple(f"{piece}/" for piece in self.pieces(group))
        own = [path for path in self.entries if f"{path}/".startswith(folders)]
        removed = {home: self.entries[home], **{path: self.entries.pop(path) for path in own}}
        if not any(path.startswith(f"{home}/") for path in self.entries):
            del self.entries[home]
        return removed

    def commit(self) -> None:
        """Consolidate in memory, so that what a crash left half written on disk is never listed."""
        documents = {f"{path}/zarr.json": entry for path, entry in self.entries.items()}
        documents["zarr.json"] = group_document(self.attributes)
        memory: dict[str, Any] = {
            key: cpu.Buffer.from_bytes(json.dumps(value).encode())
            for key, value in documents.items()
        }
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
            zarr.consolidate_metadata(MemoryStore(memory))
        root = json.loads(memory["zarr.json"].to_bytes())
        # Zarr reads a group's children as one run, but its own order mixes those of x² and of x2.
        copies = root["consolidated_metadata"]["metadata"]
        order = sorted(copies, key=lambda node: (node.count("/"), node.split("/")))
        root["consolidated_metadata"]["metadata"] = {node: copies[node] for node in order}
        write_whole(self.root / "zarr.json", json.dumps(root, indent=2).encode())
