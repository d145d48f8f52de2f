"""The independent streams of random numbers of one replicate."""

from enum import IntEnum


class Stream(IntEnum):
    """These numbers are part of every seed, and must never change."""

    SAMPLE = 0
    TEST_POINTS = 1
    FOLDS = 2
    ESTIMATOR = 3
    TUNING_SET = 4
    # These follow the stream of the set that they change.
    NOISE_FEATURES = 5
    LABEL_NOISE = 6
    OUTLIERS = 7
