"""Paths and URLs as users give them."""

import os
import re
from pathlib import Path

from .errors import InputError

Location = Path | str  # of a store or one of its files. A str is a URL


def split_url(given: str | os.PathLike[str]) -> tuple[str, str] | None:
    """The scheme and the rest. A Path keeps only one slash of a URL's two, and is taken for a URL
    unless there is a folder of that name."""
    found = re.fullmatch(r"([A-Za-z][A-Za-z0-9+.-]+):/(/?)(.*)", os.fspath(given), re.DOTALL)
    if not found or (not found[2] and os.path.isdir(f"{found[1]}:")):
        return None
    return found[1].lower(), found[3]


def user_path(given: str | os.PathLike[str]) -> Path:
    """With `~` expanded, which no shell does in Python, in a TOML file or in `--out=~/x`."""
    if url := split_url(given):  # which is not shown, since it may hold a password
        raise InputError(f"expected a path on this machine, got a URL that starts {url[0]}://")
    # Path.expanduser raises for a name such as "~draft.toml", which is nobody's home.
    return Path(os.path.expanduser(given))


def local_namesake(store: Location) -> Path:
    """What a store's report and logs are named after. For a URL they go in the current folder."""
    return store if isinstance(store, Path) else Path.cwd() / store.rpartition("/")[2]
