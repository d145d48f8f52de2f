"""What a replicate's data are, and what a fit is judged against."""

from typing import Any

from ..errors import InputError
from .base import Sample, Sampling, Source
from .truth import Truth

# The first kind that takes a scenario's distribution gets it.
SOURCES: list[type[Source]] = [
    Truth,
]


def source_for(given: Any, sampling: Sampling) -> Source:
    for kind in SOURCES:
        if source := kind.of(given, sampling):
            return source
    raise InputError("a distribution needs a method p(x)")


__all__ = ["SOURCES", "Sample", "Sampling", "Source", "source_for"]
