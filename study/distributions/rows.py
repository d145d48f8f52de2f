"""A table of real data, which is known by its values."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, issparse

from ..numerics import FloatArray, IntArray, Points


@dataclass(frozen=True, eq=False, repr=False)
class Rows:
    """`labels` count from 0, and are all 0 in a table of covariates. Names are no part of its
    identity."""

    x: Points
    labels: IntArray
    feature_names: tuple[str, ...]
    class_names: tuple[str, ...]

    def __post_init__(self) -> None:
        next(iter(self.arrays.values())).flags.writeable = False  # every replicate shares it

    @classmethod
    def of(
        cls, x: Points, labels: IntArray, features: tuple[str, ...], classes: tuple[str, ...]
    ) -> Self:
        """In an order that depends on the values alone, so that sorting a file changes nothing."""
        if issparse(x):
            x = csr_array(x, dtype="<f8", copy=True)
            x.sum_duplicates()
            x.eliminate_zeros()
            x.indices, x.indptr = x.indices.astype("<i4"), x.indptr.astype("<i4")
            ends = pairwise(x.indptr.tolist())
            each = [x.indices[a:b].tobytes() + x.data[a:b].tobytes() for a, b in ends]
            as_bytes = np.array(each, dtype=object)
        else:
            x = np.add(x, 0.0, order="C", dtype="<f8")  # -0 is 0
            as_bytes = x.view(f"V{x.itemsize * x.shape[1]}")[:, 0]
        by_label = np.argsort(labels, kind="stable")
        order = by_label[np.argsort(as_bytes[by_label], kind="stable")]
        return cls(x[order], labels[order].astype("<i8"), features, classes)

    @property
    def is_sparse(self) -> bool:
        return bool(issparse(self.x))

    @property
    def arrays(self) -> dict[str, FloatArray]:
        """Those that hold x, the values first."""
        if not self.is_sparse:
            return {"x": self.x}
        places = {name: getattr(self.x, name).astype("<i4") for name in ("indices", "indptr")}
        return {"values": self.x.data, **places}

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        return f"a table of {len(self):,} rows"

    @cached_property
    def digest(self) -> str:
        shape = repr(tuple(map(int, self.x.shape)))
        digest = hashlib.sha256((shape + "sparse" * self.is_sparse).encode())
        for array in self.arrays.values():
            digest.update(array.data)
        digest.update(self.labels.data)
        return digest.hexdigest()

    def canonical(self) -> dict[str, Any]:
        return {"sha256": self.digest, "rows": len(self), "features": self.x.shape[1]}


@dataclass(frozen=True)
class RowDesign:
    """X is a row of a table, each with the same chance."""

    data: Rows

    def inputs(self, dimension: int) -> int:
        return 1

    def transform(self, u: FloatArray) -> FloatArray:
        count = len(self.data)
        return np.asarray(self.data.x[np.minimum(u[:, 0] * count, count - 1).astype(int)])

    def cdf(self, x: FloatArray) -> FloatArray:
        raise NotImplementedError("scores on a table are sums")
