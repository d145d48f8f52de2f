"""The errors that reach a user as a message, with no traceback."""

from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches


class InputError(ValueError):
    """Something the user gave is wrong. The message names the place and the cause."""


class StoreError(OSError):
    """A store cannot be read or written."""


class DamagedStoreError(StoreError):
    """A file of a store is lost or damaged."""


def unknown(what: str, given: object, choices: Iterable[str]) -> str:
    """Say that `given` is no known `what`, with the choice that was likely meant or else all."""
    by_lower, typed = {choice.lower(): choice for choice in choices}, str(given).lower()
    slips = [c for c in get_close_matches(typed, by_lower, n=5, cutoff=0.4) if _is_slip(typed, c)]
    if slips:
        nearest = min(slips, key=lambda choice: sorted(choice) != sorted(typed))  # a swap first
        return f'unknown {what} "{given}". Did you mean "{by_lower[nearest]}"?'
    known = f"Choose from: {', '.join(by_lower.values())}." if by_lower else "There are none."
    return f'unknown {what} "{given}". {known}'


def _is_slip(typed: str, choice: str) -> bool:
    """One is the start of the other, or they differ in one letter of four at most. Words that are
    merely alike mean other things, as gamma and sigma do, and one who is told to swap them will."""
    shorter, longer = sorted([typed, choice], key=len)
    shared = sum(block.size for block in SequenceMatcher(None, typed, choice).get_matching_blocks())
    is_start = len(shorter) >= 3 and longer.startswith(shorter)
    return is_start or (
        2 * shared > len(longer) and len(longer) - shared <= max(len(longer) // 4, 1)
    )


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)
