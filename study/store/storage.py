"""Where a store's bytes lie. The rest of `store` knows only keys, such as "tent/svm/zarr.json"."""

import errno
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar, runtime_checkable

from filelock import FileLock

from ..errors import StoreError, require
from ..paths import Location, split_url, user_path
from .zipped import Zipped, is_zip

PARTIAL = ".partial"

Item = TypeVar("Item")
Value = TypeVar("Value")
Changes = Mapping[str, bytes | None]  # by key, in order. None deletes the key


@runtime_checkable
class Storage(Protocol):
    """A write is whole or absent, and outlasts a power cut once it has returned. Threads may share
    a storage, and it pickles as its name. A subclass gets the methods that have a body here."""

    def get(self, key: str) -> bytes | None:
        """None if there is no such key."""

    def put(self, key: str, data: bytes) -> None: ...

    def put_if(self, changes: Changes, condition: Callable[[], bool]) -> bool:
        """Beside keys that exist. It stops if the condition is false, or if those keys are moved
        away after it was tested."""

    def list(self, prefix: str) -> Iterator[str]:
        """The names one level below, in any order."""

    def delete(self, key: str) -> None:
        """With all below it."""

    def move(self, key: str, to: Self) -> None:
        """With all below it. If it is cut short, the keys directly below have not yet arrived, and
        another call finishes it."""

    def beside(self, suffix: str) -> Self:
        """The storage whose name is this one's with a suffix."""

    def lock(self) -> AbstractContextManager[Any]:
        """Held by whoever changes metadata."""

    def locate(self, key: str = "") -> Location:
        """As a user would name it."""

    def exclusively(self, work: Callable[[], Value]) -> Value:
        """As if under the lock. `work` may be stopped at any write, and begun again."""
        with self.lock():
            return work()

    def map(self, function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
        """For a function that reads or writes here. Where each call waits for a server, several
        are made at once. The results come in order."""
        return map(function, items)


StoreLike = str | os.PathLike[str] | Storage


def storage_at(store: StoreLike) -> Storage:
    if isinstance(store, Storage):
        return store
    wrong = f"expected the path of a store, got a {type(store).__name__}"
    require(isinstance(store, str | os.PathLike), wrong)
    if url := split_url(store):
        scheme, rest = url
        require(scheme == "s3", f"a store is a folder or an s3:// URL, and cannot be {scheme}://")
        from .s3 import Bucket

        if is_zip(rest):
            folder, name = folder_and_name(store)
            require(data := folder.get(name), f"{folder.locate(name)}: no such archive")
            return Zipped(folder.locate(name), data or b"")
        return Bucket.at(rest)
    root = user_path(store).resolve()
    if is_zip(root) and root.is_file():
        return Zipped(root, root)
    require(not root.is_file(), f"{root}: this is not an svmstudy store")
    return Folder(root)


def folder_and_name(file: str | os.PathLike[str]) -> tuple[Storage, str]:
    """For a single file, such as an archive."""
    if (url := split_url(file)) and url[0] == "s3":
        from .s3 import Bucket

        above, _, name = (bucket := Bucket.at(url[1])).root.rpartition("/")
        return Bucket(bucket.client, above), name
    path = user_path(file).resolve()
    return Folder(path.parent), path.name


@dataclass(frozen=True)
class Folder(Storage):
    """A write is a temporary file, fsync, a rename, and fsync of the folder, which holds the new
    name. Zarr's own writes leave out both syncs."""

    root: Path

    def get(self, key: str) -> bytes | None:
        try:
            return self.locate(key).read_bytes()
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            return None

    def put(self, key: str, data: bytes) -> None:
        with _explained(path := self.locate(key)):
            _make_folder(path.parent)
        self._put_if(key, data, lambda: True)

    def put_if(self, changes: Changes, condition: Callable[[], bool]) -> bool:
        for key, data in changes.items():
            if data is None:
                self.delete(key)
            elif not self._put_if(key, data, condition):
                return False
        return True

    def _put_if(self, key: str, data: bytes, condition: Callable[[], bool]) -> bool:
        """The condition is tested between writing the temporary file and renaming it. That file
        moves with its folder, so after any move either the test or the rename fails."""
        path = self.locate(key)
        temporary = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
        if not path.parent.exists() and not condition():
            return False
        with _explained(path):
            try:
                with temporary.open("xb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                if not condition():
                    return False
                temporary.replace(path)
            finally:
                temporary.unlink(missing_ok=True)
            _sync(path.parent)
        return True

    def list(self, prefix: str) -> Iterator[str]:
        folder = self.locate(prefix)
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
            yield from (entry.name for entry in entries if not entry.name.endswith(PARTIAL))

    def delete(self, key: str) -> None:
        if (path := self.locate(key)).is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    def move(self, key: str, to: Self) -> None:
        source, target = self.locate(key), to.locate(key)
        _make_folder(target.parent)
        source.rename(target)
        _sync(target.parent)
        _sync(source.parent)

    def beside(self, suffix: str) -> Self:
        return type(self)(Path(f"{self.root}{suffix}"))

    def lock(self) -> AbstractContextManager[Any]:
        """Beside the store, since Zarr warns of stray files inside it."""
        _make_folder(self.root.parent)
        return FileLock(self.root.with_name(f".{self.root.name}.lock"))

    def locate(self, key: str = "") -> Path:
        return self.root / key


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync(folder.parent)


def _sync(folder: Path) -> None:
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Some network file systems cannot sync a folder, and nor can who may not list it.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.EACCES):
            raise


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except StoreError:
        raise
    except OSError as error:
        raise StoreError(
            f"cannot write {path}: {error.strerror}. What was stored is intact, and the same "
            "command goes on from there"
        ) from error
