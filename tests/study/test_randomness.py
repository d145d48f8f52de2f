"""A user's code finds the global generators seeded, and leaves them as they were."""

import numpy as np

from svmstudy.randomness import seeded_globally


def test_global_generators_are_seeded_as_by_hand_and_given_back_even_when_nested():
    np.random.seed(5)  # noqa: NPY002
    with seeded_globally(1):
        drawn = [np.random.random()]  # noqa: NPY002
        with seeded_globally(2):
            inner = np.random.random()  # noqa: NPY002
        drawn.append(np.random.random())  # noqa: NPY002
    assert drawn == np.random.RandomState(1).random(2).tolist()
    assert inner == np.random.RandomState(2).random()
    assert np.random.random() == np.random.RandomState(5).random()  # noqa: NPY002
