"""What became of a fit."""

from enum import IntEnum

CERTIFIED_GAP = 1e-7


class Status(IntEnum):
    """The values of the `status` field. In a store, NaN means not run."""

    CERTIFIED = 0
    INEXACT = 1
    NO_CERTIFICATE = 2
    ONE_CLASS = 3
    FAILED = 4
    NOT_SEPARABLE = 5
