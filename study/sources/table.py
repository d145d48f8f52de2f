"""Labelled real data. A replicate splits the rows into a sample, a tuning set and a test set,
unless another table is the test set."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from ..distributions.rows import Rows
from ..errors import require
from ..numerics import FloatArray, IntArray
from .base import Draws, Sampling, Scoring, Source, Stream
from .population import class_counts

FEW_TEST_ROWS = 10


def table_facts(rows: Rows, classes: str = "") -> dict[str, Any]:
    names = rows.feature_names
    listed = ", ".join(names) if len(names) <= 8 else f"{', '.join(names[:4])} … {names[-1]}"
    features = "1 feature" if len(names) == 1 else f"{len(names):,} features"
    size = f"{len(rows):,} rows of {features} ({listed})"
    if rows.is_sparse:  # whose names are many, and would be in the metadata of every group
        return {"rows": len(rows), "table": f"{size}, sparse with {rows.x.nnz:,} values{classes}"}
    named = json.dumps(names, ensure_ascii=False)
    return {"rows": len(rows), "feature_names": named, "table": size + classes}


@dataclass(frozen=True, eq=False)
class LabelledTable(Source):
    rows: Rows
    sampling: Sampling

    @classmethod
    def of(cls, given: Any, sampling: Sampling) -> Self | None:
        return cls(given, sampling) if isinstance(given, Rows) else None

    def __post_init__(self) -> None:
        require(not self.sampling.design, 'a table has its own x, so it takes no "design"')
        require(
            self.sampling.shares is None,
            'a table takes no "sampling_shares": the rows left to test on would not have its '
            'class shares. Weight the classes with "cost"',
        )
        require(
            not self.rows.is_sparse
            or not (self.sampling.noise_features or self.sampling.contamination.outliers),
            'a sparse table takes no "noise_features" or "outliers", which are dense. Leave them '
            "out, or say sparse = false",
        )
        k = self.classes
        require(len(self.cost) == k, f"cost has {len(self.cost)} classes, and the table has {k}")

    @property
    def scoring(self) -> Scoring:
        if self.sampling.test_rows:
            return Scoring("test_table", uses_points=False)
        return Scoring("table", uses_points=False, reserves_tuning_set=True)

    @cached_property
    def probes(self) -> tuple[FloatArray, FloatArray]:
        """All the rows, so that a check of a kernel's domain misses none."""
        x, labels = self.rows.x, self.rows.labels
        if test := self.sampling.test_rows:
            x = sparse.vstack([x, test.x]) if test.is_sparse else np.vstack([x, test.x])
            labels = np.append(labels, test.labels)
        return x, np.eye(len(self.rows.class_names))[labels]

    def _shuffled(self, rng: np.random.Generator) -> IntArray:
        return np.argsort(rng.random(len(self.rows)), kind="stable")

    def _split(self, replicate: Draws) -> list[IntArray]:
        """The rows to train on, to tune on and to test on."""
        n, tuning_count = replicate.n, replicate.tuning_count
        self.check_size(n, tuning_count)
        order = self._shuffled(replicate.rng(Stream.SAMPLE))
        if not self.sampling.fixed_counts:
            return np.split(order, [n, n + tuning_count])
        ends = self._counts(n, tuning_count).cumsum(axis=0)
        part = np.empty(len(order), dtype=int)
        for label, own_ends in enumerate(ends.T):
            own = self.rows.labels[order] == label
            part[own] = np.searchsorted(own_ends, np.arange(own.sum()), side="right")
        return [order[part == each] for each in range(3)]

    @cached_property
    def _class_sizes(self) -> IntArray:
        return np.bincount(self.rows.labels)

    def _counts(self, *sizes: int) -> IntArray:
        """For fixed_counts, with the axes (set, class)."""
        shares = self._class_sizes / len(self.rows)
        return np.array([class_counts(n, shares) if n else 0 * self._class_sizes for n in sizes])

    def _labelled(self, chosen: IntArray) -> tuple[FloatArray, IntArray]:
        return self.rows.x[chosen], self.rows.labels[chosen]

    def _with_indicators(self, chosen: IntArray) -> tuple[FloatArray, FloatArray]:
        x, indicators = self.probes
        return x[chosen], indicators[chosen]

    def draw(self, n: int, rng: np.random.Generator) -> tuple[FloatArray, IntArray]:
        return self._labelled(self._shuffled(rng)[:n])

    def test_points(self, count: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
        if test := self.sampling.test_rows:
            order = np.argsort(rng.random(len(test)), kind="stable")
            return self._with_indicators(len(self.rows) + order[:count])
        return self._with_indicators(self._shuffled(rng)[:count])

    def training_set(self, replicate: Draws) -> tuple[FloatArray, IntArray]:
        return self._labelled(self._split(replicate)[0])

    def tuning_set(self, replicate: Draws) -> tuple[FloatArray, IntArray]:
        return self._labelled(self._split(replicate)[1])

    def unlabelled_set(self, replicate: Draws, count: int) -> tuple[FloatArray, IntArray]:
        """They are among the rows that are neither trained nor tuned on."""
        rest = self._split(replicate)[2]
        require(count <= len(rest), f"unlabelled_n is {count:,}, and {len(rest):,} rows are left")
        return self._labelled(rest[:count])

    def test_set(self, replicate: Draws) -> tuple[FloatArray, FloatArray]:
        if test := self.sampling.test_rows:
            return self._with_indicators(len(self.rows) + np.arange(len(test)))
        return self._with_indicators(self._split(replicate)[2])

    def check_size(self, n: int, tuning_count: int = 0) -> None:
        tuning = f" and a tuning set of {tuning_count:,}" * bool(tuning_count)
        plural, to_spare = "" if tuning_count else "s", 0 if self.sampling.test_rows else 1
        fault = f"leave{plural} none to test on" if to_spare else f"need{plural} more"
        require(
            n + tuning_count + to_spare <= len(self.rows),
            f"the table has {len(self.rows):,} rows, so n = {n:,}{tuning} {fault}. "
            f'Lower "n"' + ' or "tuning_n"' * bool(tuning_count),
        )
        if self.sampling.fixed_counts:
            left = self._class_sizes - self._counts(n, tuning_count).sum(axis=0)
            rare = f'of the class "{self.rows.class_names[left.argmin()]}"'
            fault = (
                f"leave{plural} no row {rare} to test on" if to_spare else f"{fault} rows {rare}"
            )
            require(left.min() >= to_spare, f"with fixed_counts, n = {n:,}{tuning} {fault}")

    def size_cautions(self, n: int, tuning_count: int) -> list[str]:
        left = len(self.rows) - n - tuning_count
        if left >= FEW_TEST_ROWS or self.sampling.test_rows:
            return []
        return [
            f"at n = {n:,}, only {left} of the table's {len(self.rows):,} rows "
            f"{'is' if left == 1 else 'are'} left to test on. Each score is then very coarse, and "
            'one chosen by an oracle far too good. Lower "n"'
        ]

    def facts(self) -> dict[str, Any]:
        names = self.rows.class_names
        codes = ["−1", "+1"] if self.classes == 2 else range(self.classes)
        each = zip(codes, names, self._class_sizes, strict=True)
        classes = "".join(f"; y = {code} is {name} ({size:,})" for code, name, size in each)
        facts = table_facts(self.rows, classes)
        if test := self.sampling.test_rows:
            sizes = zip(names, np.bincount(test.labels, minlength=self.classes), strict=True)
            counts = ", ".join(f"{size:,} {name}" for name, size in sizes)
            facts["table"] += f"; the test table has {len(test):,} rows ({counts})"
            facts["test_rows"] = len(test)
        return super().facts() | facts | {"class_names": json.dumps(names, ensure_ascii=False)}
