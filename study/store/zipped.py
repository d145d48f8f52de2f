"""A store inside a zip, which is read where it lies and never unpacked."""

import io
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NoReturn, Self

from ..errors import DamagedStoreError, InputError, require
from ..paths import Location

ROOT = "zarr.json"


def is_zip(name: object) -> bool:
    return str(name).lower().endswith(".zip")


def zipped(files: Iterable[tuple[str, bytes]]) -> bytes:
    """With no dates or owners, so the same files always give the same zip."""
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, data in files:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


class Zipped:
    """A Storage that refuses every write. `source` is the zip's file, or its bytes."""

    def __init__(self, place: Location, source: Path | bytes) -> None:
        self.place, self.source = place, source
        try:
            self._zip = zipfile.ZipFile(io.BytesIO(source) if isinstance(source, bytes) else source)
        except zipfile.BadZipFile:
            raise InputError(f"{place}: this is no zip, or only a part of one") from None
        names = [name for name in self._zip.namelist() if not name.endswith("/")]
        self._prefix = self._folder_of_store(names)
        self._below: dict[str, set[str]] = defaultdict(set)
        for name in names:
            parts = name.removeprefix(self._prefix).split("/")
            for depth, part in enumerate(parts if name.startswith(self._prefix) else ()):
                self._below["/".join(parts[:depth])].add(part)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.place, self.source)

    def _folder_of_store(self, names: Iterable[str]) -> str:
        roots = [name.removesuffix(ROOT) for name in names if f"/{name}".endswith(f"/{ROOT}")]
        require(roots, f"{self.place}: this zip holds no svmstudy store")
        depth = min(root.count("/") for root in roots)
        first, *others = (root for root in roots if root.count("/") == depth)
        listed = ", ".join([first, *others][:5])
        require(not others, f"{self.place}: this zip holds several stores, so unpack it: {listed}")
        return first

    def get(self, key: str) -> bytes | None:
        try:
            return self._zip.read(self._prefix + key)
        except KeyError:
            return None
        except (EOFError, zipfile.BadZipFile, zlib.error):
            raise DamagedStoreError(f"{self.locate(key)} is damaged. Get the zip again") from None
        except (NotImplementedError, RuntimeError):
            why = "it has a password, or a kind of compression that Python lacks"
            raise InputError(f"{self.place}: unpack this zip first, since {why}") from None

    def list(self, prefix: str) -> Iterator[str]:
        return iter(self._below.get(prefix, ()))

    def locate(self, key: str = "") -> Location:
        if isinstance(self.place, Path):
            return self.place / key
        return f"{self.place}/{key}" if key else self.place

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        return map(function, items)

    def refuse(self) -> NoReturn:
        raise InputError(
            f"{self.place}: an archive is only read. To change its study, unpack it, and give the "
            "store inside"
        )

    def put(self, key: str, data: bytes) -> None:
        self.refuse()

    def put_if(self, changes: object, condition: Callable[[], bool]) -> bool:
        self.refuse()

    def delete(self, key: str) -> None:
        self.refuse()

    def move(self, key: str, to: Self) -> None:
        self.refuse()

    def beside(self, suffix: str) -> Self:
        self.refuse()

    def lock(self) -> AbstractContextManager[Any]:
        self.refuse()

    def exclusively(self, work: object) -> NoReturn:
        self.refuse()
