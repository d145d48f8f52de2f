"""Makes users' code repeatable where it takes its chance from a global generator."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

# Swapping NumPy's generator is many times as fast as saving its state, or as making a new one.
_spare: list[np.random.MT19937] = []


@contextmanager
def seeded_globally(seed: int) -> Iterator[None]:
    """Lends NumPy's global generator and Python's, and gives them back where they were."""
    before = get_bit_generator(), random.getstate()
    set_bit_generator(lent := _spare.pop() if _spare else np.random.MT19937())
    np.random.seed(seed)  # noqa: NPY002
    random.seed(seed)
    try:
        yield
    finally:
        set_bit_generator(before[0])
        random.setstate(before[1])
        _spare.append(lent)
