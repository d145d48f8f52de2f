"""What spoils training and tuning samples, while scores stay with the clean population."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..errors import require
from ..numerics import FloatArray, IntArray
from .streams import Stream

if TYPE_CHECKING:
    from .base import Source


@dataclass(frozen=True)
class Contamination:
    """The same random numbers serve every level, so a higher one only adds to a lower."""

    label_noise: float = 0.0
    share: float = 0.0
    outliers: "Source | None" = None

    @property
    def moves_points(self) -> bool:
        return self.share > 0

    def check(self, source: "Source") -> None:
        if not (outliers := self.outliers):
            return
        require(
            outliers.dimension in (source.core.dimension, source.dimension),
            f"the outliers have the dimension {outliers.dimension}, "
            f"and the distribution has {source.core.dimension}",
        )
        require(
            outliers.classes <= source.classes,
            f"the outliers have {outliers.classes} classes, and the distribution {source.classes}",
        )

    def apply(
        self, x: FloatArray, labels: IntArray, classes: int, rng: Callable[..., np.random.Generator]
    ) -> tuple[FloatArray, IntArray]:
        n = len(labels)
        if self.outliers and self.moves_points:
            draws = rng(Stream.OUTLIERS)
            # A count that is not whole is rounded at random, so that the share holds on average.
            count = int(self.share * n + draws.random())
            rows = np.argsort(draws.random(n), kind="stable")[:count]
            strays, their_labels = self.outliers.sampling.contamination.apply(
                *self.outliers.draw(n, draws), classes, partial(rng, Stream.OUTLIERS)
            )
            x, labels = x.copy(), labels.copy()
            x[rows, : strays.shape[1]] = strays[rows]
            labels[rows] = their_labels[rows]
        if self.label_noise:
            chance, choice = rng(Stream.LABEL_NOISE).random((2, n))
            another = (labels + 1 + (choice * (classes - 1)).astype(int)) % classes
            labels = np.where(chance < self.label_noise, another, labels)
        return x, labels
