"""The errors that reach a user as a message, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Something the user gave is wrong. The message names the place and the cause."""


class StoreError(OSError):
    """A store cannot be read or written."""


class DamagedStoreError(StoreError):
    """A file of a store is lost or damaged."""


def unknown(what: str, given: object, choices: Iterable[str]) -> str:
    """Say that `given` is no known `what`, with the nearest choice or else all of them."""
    by_lower = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(str(given).lower(), by_lower, n=1)
    if nearest:
        return f'unknown {what} "{given}". Did you mean "{by_lower[nearest[0]]}"?'
    known = f"Choose from: {', '.join(by_lower.values())}." if by_lower else "There are none."
    return f'unknown {what} "{given}". {known}'


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)
