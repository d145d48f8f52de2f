"""Lets equal specs share their caches.

A worker gets new specs in every round, and would integrate each Bayes risk again.
"""

from collections.abc import Hashable
from dataclasses import fields, is_dataclass
from functools import lru_cache, partial
from typing import Any, TypeVar

import numpy as np

Spec = TypeVar("Spec")


def first_equal(spec: Spec) -> Spec:
    """The first of late with the same values. It must hold no table and no code of a user's, which
    could be large or could change."""
    first: Spec = _holder(_key(spec)).setdefault("first", spec)
    return first


@lru_cache(maxsize=32)
def _holder(key: Hashable) -> dict[str, Any]:
    return {}


def _key(value: Any) -> Any:
    """Finer than the canonical form, which leaves out a default that is spelt out."""
    match value:
        case int() | float():
            return repr(value)
        case list() | tuple():
            return type(value), *map(_key, value)
        case dict():
            return dict, *map(_key, value.items())
        case np.ndarray():
            return value.dtype, value.shape, value.tobytes()
        case partial():
            return partial, _key([value.func, value.args, value.keywords])
        case _ if is_dataclass(type(value)):
            return type(value), *(_key(getattr(value, each.name)) for each in fields(value))
    return type(value), value
