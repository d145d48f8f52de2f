"""Collects all the mistakes of a scenario, so that they can be mended in one go."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from ..components import coerce
from ..errors import InputError, require, unknown
from . import limits

REQUIRED: Any = object()
OF_ESTIMATORS = 'An estimator takes its own settings in "parameters".'
# For keys that are no slip of the pen: they come from scikit-learn, or stand in the wrong table.
ADVICE = {
    "class_weight": f'Classes are weighted by the "cost" of a distribution. {OF_ESTIMATORS}',
    "gamma": f'The Gaussian kernel takes "sigma", with gamma = 1 / (2 sigma^2). {OF_ESTIMATORS}',
    "cost": "It belongs to a distribution.",
    **dict.fromkeys(
        ["seed", "replicates", "block", "points", "folds", "stratify", "tuning_n", "unlabelled_n"],
        "It belongs at the top of the scenario, above the first [table].",
    ),
}


@dataclass(frozen=True)
class Place:
    """A key of a file. All the places of one file share `found` and `cautions`."""

    source: str
    path: str = ""
    found: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)

    def __truediv__(self, key: object) -> "Place":
        return replace(self, path=f"{self.path}.{key}" if self.path else str(key))

    def report(self, cause: object) -> None:
        self._note(self.found, cause)

    def warn(self, cause: object) -> None:
        """For what is likely a mistake, but can run."""
        self._note(self.cautions, cause)

    def _note(self, notes: list[str], cause: object) -> None:
        message = ": ".join(filter(None, [self.source, self.path, str(cause)]))
        if message not in notes:
            notes.append(message)

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Note an InputError, and carry on after the block."""
        try:
            yield
        except InputError as error:
            self.report(error)

    def raise_if_any(self) -> None:
        if self.found:
            raise InputError("\n".join(self.found))

    def table(self, given: Any, known: Iterable[str] | None = None) -> dict[str, Any]:
        """`given` as a table, less its unknown keys, which are reported."""
        if not isinstance(given, Mapping):
            self.report(f"expected a table, got {given!r:.80}")
            return {}
        if known is None:
            return {str(key): value for key, value in given.items()}
        known = list(known)
        for key in given:
            if key not in known and key in ADVICE and self.path:
                self.report(f'unknown key "{key}". {ADVICE[key]}')
            elif key not in known:
                dotted = isinstance(given[key], Mapping) and str(key)[:1].isdigit()
                hint = ' A label with a dot goes in quotes, as in [methods."q1.5"].' * dotted
                self.report(unknown("key", key, known) + hint)
        return {key: value for key, value in given.items() if key in known}

    def read(self, table: Mapping[str, Any], key: str, kind: Any, default: Any = REQUIRED) -> Any:
        """The value of `key`. After a mistake it is the default, or None."""
        if key in table:
            with (self / key).checking():
                return coerce(table[key], kind)
        elif default is REQUIRED:
            self.report(f'the key "{key}" is missing')
        return None if default is REQUIRED else default

    def count(
        self, table: Mapping[str, Any], key: str, least: int, most: int, default: Any = REQUIRED
    ) -> int:
        value = self.read(table, key, int, default)
        if value is not None and not least <= value <= most:
            (self / key).report(f"must be from {least:,} to {most:,}, got {value}")
            return least
        return least if value is None else int(value)


def as_list(given: Any) -> list[Any]:
    """A scalar may stand for a list of one."""
    return list(given) if isinstance(given, list | tuple) else [given]


def normal_label(label: str) -> str:
    """An accent is the same however the keyboard composed it."""
    return unicodedata.normalize("NFC", label)


def checked_label(given: str) -> str:
    """Labels become the names of folders."""
    label = normal_label(given)
    require(label and label == label.strip(), "a label cannot be empty, or start or end in a space")
    require(label.replace("\xa0", " ").isprintable(), "a label cannot hold control characters")
    require(not {"/", "\\"} & {*label}, "a label cannot hold / or \\")
    reserved = label.startswith((".", "__")) or label.lower() == "zarr.json"
    require(not reserved, 'a label cannot start with "." or "__", or be "zarr.json"')
    size = len(label.encode())
    require(size <= limits.LABEL_BYTES, f"a label may have {limits.LABEL_BYTES} bytes, not {size}")
    return label
