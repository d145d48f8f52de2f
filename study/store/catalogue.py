"""The root's `zarr.json`, whose consolidated metadata is the one record of what a store holds."""

import json
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, count, takewhile
from typing import Any, NamedTuple

from ..errors import DamagedStoreError, InputError, require
from ..spec.model import Scenario
from .chunks import ADVICE, ResultArray
from .group import LAYOUT_KEY, Piece, StoredGroup, piece_path
from .nodes import as_file, chunks_of, group_document, root_document
from .storage import Storage, StoreLike, storage_at

FORMAT = 2
FORMAT_KEY = "svmstudy_format"
ENDING_KEY = "ending"
UNFINISHED_KEY = "unfinished_merge"
ROOT = "zarr.json"
CODECS = {"bytes", "vlen-utf8", "zstd", "crc32c"}


class Ending(NamedTuple):
    """How a study in rounds has ended, in sentences."""

    achieved: list[str]
    shortfalls: list[str]

    @classmethod
    def of(cls, root_attributes: Mapping[Any, Any]) -> "Ending | None":
        """None until the last round, and empty for a study that has no rounds."""
        if ENDING_KEY not in root_attributes:
            return cls([], [])
        stored = json.loads(root_attributes[ENDING_KEY])
        return cls(**stored) if stored else None


def read_node(storage: Storage, node: str) -> dict[str, Any]:
    """A node's own `zarr.json`. Empty if it is lost or unreadable."""
    return parse_node(storage.get(f"{node}/zarr.json"))


def parse_node(text: bytes | None) -> dict[str, Any]:
    return _own_metadata(_parsed(text))


def _parsed(text: bytes | None) -> Any:
    try:
        return json.loads(text or b"")
    except ValueError:
        return None


def _own_metadata(document: Any) -> dict[str, Any]:
    """Without its copies of other nodes."""
    if not (isinstance(document, dict) and {"node_type", "attributes"} <= document.keys()):
        return {}
    return {key: value for key, value in document.items() if key != "consolidated_metadata"}


def _is_result(node: dict[str, Any]) -> bool:
    return {"identity", "fields"} <= {*node.get("attributes", ())}


def _is_of_our_making(node: str, entry: dict[str, Any]) -> bool:
    """A store may be a stranger's. Its paths must stay inside it, and Zarr must not be told to
    decode with just anything, such as pickle."""
    is_inside = "\\" not in node and not {"", ".", ".."} & {*node.split("/")}
    codecs = {codec["name"] for codec in entry.get("codecs", ())}
    return is_inside and entry.get("zarr_format", 3) == 3 and codecs <= CODECS


def found_nodes(storage: Storage, path: str) -> dict[str, Any]:
    """A piece's entries as its own files give them, whatever the root says."""
    nodes = [path, *(f"{path}/{name}" for name in storage.list(path))]
    found = {node: document for node in nodes if (document := read_node(storage, node))}
    return {path.partition("/")[0]: group_document({}), **found}


def found_pieces(storage: Storage, besides: Container[str] = ()) -> Iterator[str]:
    """The paths that have a `result`, whatever the root says."""

    def pieces_of(label: str) -> list[str]:
        found = []
        with suppress(PermissionError):  # the folder may be anybody's
            for path in (f"{label}/{name}" for name in sorted({*storage.list(label)} - {ROOT})):
                if path not in besides and any(storage.list(f"{path}/result")):
                    found.append(path)
        return found

    return chain.from_iterable(storage.map(pieces_of, sorted({*storage.list("")} - {ROOT})))


def holds_results(storage: Storage, path: str) -> bool:
    return any(name.startswith("c.") for name in storage.list(f"{path}/result"))


@dataclass
class Catalogue:
    """`entries` holds the metadata of each node by its path, and `catalogue[path]` is a group."""

    storage: Storage
    attributes: dict[str, Any]
    entries: dict[str, Any]

    @classmethod
    def empty(cls, storage: Storage) -> "Catalogue":
        return cls(storage, {FORMAT_KEY: FORMAT, "groups": "[]"}, {})

    @classmethod
    def at(cls, store: StoreLike) -> "Catalogue":
        storage = storage_at(store)
        return cls.parse(storage, storage.get(ROOT))

    @classmethod
    def parse(cls, storage: Storage, text: bytes | None) -> "Catalogue":
        root, document = storage.locate(), _parsed(text)
        attributes = _own_metadata(document).get("attributes", {})
        if attributes.get(FORMAT_KEY, FORMAT) > FORMAT:
            raise InputError(
                f"{root}: the store has format {attributes[FORMAT_KEY]}, and this svmstudy reads "
                f"up to format {FORMAT}. Upgrade svmstudy"
            )
        require(
            UNFINISHED_KEY not in attributes,
            f"{root}: a merge has not finished this store. If it was stopped, run it again",
        )
        if FORMAT_KEY in attributes:
            with suppress(KeyError):
                copies = document["consolidated_metadata"]["metadata"]
                entries = {node: _own_metadata(copy) for node, copy in copies.items()}
                if (catalogue := cls(storage, attributes, entries))._is_whole():
                    return catalogue
        elif not any(_is_result(read_node(storage, f"{p}/result")) for p in found_pieces(storage)):
            require(names := sorted(storage.list("")), f"{root}: no such store")
            inside = ", ".join([name for name in names if name.endswith(".zarr")][-10:])
            hint = f". It holds the stores {inside}" if inside else ""
            raise InputError(f"{root}: this is not an svmstudy store{hint}")
        raise DamagedStoreError(f"{storage.locate(ROOT)} is lost or damaged. {ADVICE}")

    def _is_whole(self) -> bool:
        """Whether all results belong to a listed group, and each piece has all its entries."""
        try:
            paths = self.piece_paths
            if not all(map(_is_of_our_making, self.entries, self.entries.values())):
                return False
        except (KeyError, TypeError, ValueError):
            return False
        arrays = [node for node, entry in self.entries.items() if _is_result(entry)]
        return len(arrays) == len(paths) and all(map(self.has_all_of, paths))

    def has_all_of(self, path: str) -> bool:
        try:  # each of these look-ups raises if its entry is broken
            piece = self._piece(path)
            piece.array.fields.index("status")
            dict(json.loads(piece.attributes["spec"]))
            json.loads(piece.attributes.get(LAYOUT_KEY, "{}"))
            self.coordinate_keys(path)
            return all(self.entries[node] for node in self.nodes_of(path))
        except (ArithmeticError, KeyError, TypeError, ValueError):
            return False

    @property
    def groups(self) -> list[str]:
        """Their paths, in the order in which scenarios listed them."""
        return [path for path in json.loads(self.attributes["groups"]) if path in self.entries]

    def __getitem__(self, group: str) -> StoredGroup:
        return StoredGroup.of(group, [*map(self._piece, self.paths_of(group))])

    def __iter__(self) -> Iterator[StoredGroup]:
        return (self[path] for path in self.groups)

    def get(self, group: str) -> StoredGroup | None:
        return self[group] if group in self.entries else None

    def is_later_piece(self, path: str) -> bool:
        return LAYOUT_KEY in self.entries.get(path, {}).get("attributes", ())

    def paths_of(self, group: str) -> list[str]:
        """Those of its pieces, in the order in which they were made."""
        return [group, *takewhile(self.is_later_piece, (piece_path(group, i) for i in count(2)))]

    @property
    def piece_paths(self) -> list[str]:
        return [path for group in self.groups for path in self.paths_of(group)]

    def _piece(self, path: str) -> Piece:
        dimensions = self.entries[f"{path}/result"]["dimension_names"][2:-1]
        return Piece.alone(self.array(path), dimensions, dict(self.entries[path]["attributes"]))

    def array(self, path: str) -> ResultArray:
        metadata, of_piece = self.entries[f"{path}/result"], self.entries[path]["attributes"]
        attributes, shape = metadata["attributes"], metadata["shape"]
        split, repeats = 2 + attributes["sweeps"], attributes.get("repeats")
        return ResultArray(
            self.storage,
            path,
            attributes["identity"],
            tuple(attributes["sizes"]),
            tuple(attributes["fields"]),
            of_piece["replicates"],
            metadata["chunk_grid"]["configuration"]["chunk_shape"][1],
            tuple(shape[2:split]),
            tuple(shape[split:-1]),
            {
                name: tuple(self.entries[f"{path}/{name}"]["shape"][len(shape) - 1 :])
                for name in attributes.get("vectors", ())
            },
            f"{path.partition('/')[0]}/{repeats}" if repeats else "",
            dict(json.loads(of_piece.get("wanted", "[]"))),
        )

    def _results(self, path: str) -> list[str]:
        return ["result", *self.entries[f"{path}/result"]["attributes"].get("vectors", ())]

    def coordinates(self, path: str) -> list[str]:
        names = []
        for array in (self.entries[f"{path}/{name}"] for name in self._results(path)):
            names += [*array["dimension_names"], *array["attributes"]["coordinates"].split()]
        return [*dict.fromkeys(names)]

    def nodes_of(self, path: str) -> list[str]:
        """A piece's distribution, itself and its arrays."""
        arrays = (f"{path}/{name}" for name in (*self.coordinates(path), *self._results(path)))
        return [path.partition("/")[0], path, *arrays]

    def coordinate_keys(self, path: str) -> dict[str, str]:
        """The chunks of a piece's coordinates, each with the coordinate's name."""
        nodes = {f"{path}/{name}": name for name in self.coordinates(path)}
        return {key: nodes[n] for n in nodes for key, _ in chunks_of(n, self.entries[n])}

    def describe(self, name: str, description: str, first: list[str]) -> None:
        """Name the study, and put the groups `first` before the others."""
        order = json.dumps([*dict.fromkeys([*first, *self.groups])], ensure_ascii=False)
        self.attributes |= {"name": name, "description": description, "groups": order}

    def present(self, scenario: Scenario) -> None:
        """Take over what is for people alone. A label that the scenario dropped keeps its title."""
        stored, titles = json.loads(self.attributes.get("titles", "{}")), {}
        for kind, given in scenario.titles.items():
            merged = given if kind == "names" else stored.get(kind, {}) | given
            if kept := {name: title for name, title in merged.items() if title}:
                titles[kind] = kept
        said = {
            "titles": titles,
            "published": scenario.published,
            "question": scenario.question,
            "main_metric": scenario.main_metric,
        }
        others = {key: value for key, value in self.attributes.items() if key not in said}
        self.attributes = others | {key: json.dumps(value) for key, value in said.items() if value}

    def end(self, ending: Ending | None) -> None:
        """None says that rounds may follow."""
        self.attributes[ENDING_KEY] = json.dumps(ending and ending._asdict(), ensure_ascii=False)

    def reopen(self, has_rounds: bool, changed: bool) -> None:
        """An ending holds for the store as it was."""
        if has_rounds and (changed or ENDING_KEY not in self.attributes):
            self.end(None)
        elif not has_rounds and (changed or Ending.of(self.attributes) is None):
            self.attributes.pop(ENDING_KEY, None)

    def remove(self, group: str) -> dict[str, Any]:
        """Forget a group, and return its entries."""
        label = group.partition("/")[0]
        prefixes = tuple(f"{path}/" for path in self.paths_of(group))
        own = [node for node in self.entries if f"{node}/".startswith(prefixes)]
        removed = {label: self.entries[label], **{node: self.entries.pop(node) for node in own}}
        if not any(node.startswith(f"{label}/") for node in self.entries):
            del self.entries[label]
        return removed

    def commit(self) -> None:
        self.storage.put(ROOT, self.root_file())

    def root_file(self) -> bytes:
        """Consolidate in memory, so that what a crash left half written is never listed."""
        return as_file(root_document(self.attributes, self.entries))
