"""Fits that are computed again for more fields: what they cost, and whether they are the same."""

import math
import warnings
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ..numerics import BoolArray, FloatArray
from .chunks import Address, ResultArray, addresses

RELATIVE, ABSOLUTE = 1e-6, 1e-9  # well above what the solvers leave


def _repeating(
    arrays: Sequence[ResultArray], chunks: Sequence[BoolArray]
) -> Iterator[tuple[ResultArray, ResultArray, BoolArray]]:
    by_path = {array.path: array for array in arrays}
    for array, flags in zip(arrays, chunks, strict=True):
        if array.repeats and flags.any():
            yield array, by_path[array.repeats], flags


def costs_of_repeats(arrays: Sequence[ResultArray], missing: Sequence[BoolArray]) -> list[str]:
    """A sentence for each group whose stored fits are about to be computed again."""
    fits: dict[tuple[str, str], int] = {}
    for array, original, flags in _repeating(arrays, missing):
        names = ", ".join(name for name in array.names if name not in original.fields)
        key = array.path.rpartition("+")[0], names
        chunks = int((flags & original.present()).sum())
        fits[key] = fits.get(key, 0) + chunks * math.prod(array.chunk_shape[:-1])
    return [
        f"{group}: a store keeps no fits, so {count:,} are computed again for {names}. That takes "
        "about as long as they did at first, and whatever the new metrics add."
        for (group, names), count in fits.items()
        if count
    ]


def compare_repeats(arrays: Sequence[ResultArray], computed: Sequence[BoolArray]) -> None:
    """Warn once for each array."""
    for array, original, flags in _repeating(arrays, computed):
        any(array.storage.map(partial(_compare, array, original), addresses(flags)))


def _compare(array: ResultArray, original: ResultArray, address: Address) -> bool:
    values = array.read_if_sound(address)
    return values is not None and warn_of_other_fits(array, original, address, values)


def warn_of_other_fits(
    array: ResultArray, original: ResultArray, address: Address, values: FloatArray
) -> bool:
    """By the field that both arrays hold."""
    shared = [name for name in array.fields if name in original.fields and name != "status"]
    if not shared or (stored := original.read_if_sound(address)) is None:
        return False
    now, then = (
        chunk[..., each.fields.index(shared[0])]
        for chunk, each in ((values, array), (stored, original))
    )
    differs = ~np.isclose(now, then, RELATIVE, ABSOLUTE) & ~np.isnan(now) & ~np.isnan(then)
    if differs.any():
        group = array.path.rpartition("+")[0]
        names = ", ".join(name for name in array.names if name not in original.fields)
        warnings.warn(
            f"{group}: the fits that were computed again for {names} differ from the stored ones "
            f"in {shared[0]}, so old and new fields describe different fits. The cause may be "
            "other library versions, or chance that is not seeded. For one set of fits, run the "
            "study into another --out",
            RuntimeWarning,
            stacklevel=1,
        )
    return bool(differs.any())
