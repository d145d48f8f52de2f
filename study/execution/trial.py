"""One method at one setting: from a replicate to the fields of its whole path."""

from functools import partial
from typing import cast

import numpy as np

from ..fit_status import Status
from ..learners.fits import Expansion
from ..numerics import FloatArray, IntArray
from ..scoring.fields import FIELDS
from ..scoring.metrics import INTEGRALS, hinge_risk, own_metric
from ..scoring.scorer import LineScorer, SobolScorer
from ..scoring.yardstick import Nodes
from ..spec.model import Group
from ..spec.parts import Point
from .learners import EstimatorLearner, Learner, MachineLearner, Trained
from .samples import Replicate, sobol_nodes


class Trial:
    def __init__(
        self, group: Group, cell: int, n: int, setting: Point, fields: tuple[str, ...]
    ) -> None:
        self.group, self.setting, self.fields = group, setting, fields
        self.yardstick = group.yardstick(cell, setting)
        self.n_lambdas = group.method.lambdas(n)[1]
        self.wanted = {name for name in fields if name in FIELDS and FIELDS[name](self.yardstick)}
        integrals = self.wanted | ({"excess_risk"} if "risk" in fields else set())
        self.metrics = {name: INTEGRALS[name] for name in INTEGRALS if name in integrals}
        self.metrics |= {
            name: own_metric(p.factory) for name, p in group.method.own_metrics.items()
        }
        self._prepared: tuple[Learner, LineScorer, FloatArray | None] | None = None

    def learner_on(self, x: FloatArray) -> Learner:
        method, machine = self.group.method, self.yardstick.machine
        if method.estimator:
            make = partial(method.estimator.build, self.setting)
            return EstimatorLearner(make, self.yardstick, method.weighted, x)
        assert machine is not None and method.kernel is not None
        return MachineLearner(machine, method.kernel.build(self.setting), self.n_lambdas, x)

    def _prepare(self, x: FloatArray) -> tuple[Learner, LineScorer, FloatArray | None]:
        """All that depends on x alone, which a fixed design needs only once."""
        if self._prepared:
            return self._prepared
        learner, truth, costs = self.learner_on(x), self.yardstick.truth, None
        scorer = LineScorer(self.yardstick, self.metrics, learner.evaluator_at, learner.resolution)
        if "gckl_design" in self.wanted:
            nodes = Nodes(self.yardstick, x, truth.distribution.probabilities(x))
            costs = nodes.costs / (nodes.p @ truth.tilt)
        if truth.fixed_design:
            self._prepared = learner, scorer, costs
        return learner, scorer, costs

    def run(self, replicate: Replicate) -> tuple[FloatArray, Learner, Trained]:
        """The fields with the axes (fit, field), and what they were computed from."""
        (x, labels), yardstick = replicate.sample, self.yardstick
        learner, line_scorer, design_costs = self._prepare(x)
        trained = learner.train(labels, self._random_state(replicate))
        found = dict(trained.fields)
        if np.isfinite(trained.fitted).all():
            if yardstick.truth.dimension == 1:
                found |= line_scorer.score(trained.functions)
            elif self.metrics:
                nodes = Nodes(yardstick, *sobol_nodes(replicate, self.group.points))
                scorer = SobolScorer(yardstick, self.metrics, learner.evaluator_at)
                found |= scorer.score(trained.functions, nodes)
            if "risk" in self.wanted:
                found["risk"] = yardstick.truth.bayes_risk.value + found["excess_risk"]
            if design_costs is not None:
                found["gckl_design"] = hinge_risk(trained.fitted[..., 0], design_costs).mean(axis=1)
            found["train_error"] = (yardstick.rule.predict(trained.fitted) != labels).mean(axis=1)
            if self.wanted & {"cv_loss", "cv_error"}:
                found |= self._cross_validate(replicate, trained)
            if self.wanted & {"loo_loss", "loo_error"}:
                functions = cast(Expansion, trained.functions)
                left_out = cast(MachineLearner, learner).left_out(labels, functions)
                found |= self._held_out_scores("loo", left_out, labels)
        elif (found["status"] != Status.NOT_SEPARABLE).any():
            own = self.group.method.has_own_code
            hint = ". Does your loss or kernel overflow to NaN at large arguments?" if own else ""
            raise ArithmeticError(f"the solver returned values that are not finite{hint}")
        values = np.full((len(self.n_lambdas), len(self.fields)), np.nan)
        for column, name in enumerate(self.fields):
            values[:, column] = found.get(name, np.nan)
        return values, learner, trained

    def _random_state(self, replicate: Replicate) -> int:
        return replicate.random_state if self.group.method.estimator else 0

    def _cross_validate(self, replicate: Replicate, trained: Trained) -> dict[str, FloatArray]:
        """Each fold keeps nλ, as if its points had been given no weight."""
        (x, labels), folds = replicate.sample, replicate.folds(self.group.folds)
        held_out, status = np.empty_like(trained.fitted), trained.fields["status"]
        for fold in range(self.group.folds):
            out = folds == fold
            learner = self.learner_on(x[~out])
            part = learner.train(labels[~out], self._random_state(replicate))
            held_out[:, out] = part.functions.through(learner.evaluator_at(x[out]))
            status = np.where(part.fields["status"] == Status.INEXACT, Status.INEXACT, status)
        return {**self._held_out_scores("cv", held_out, labels), "status": status}

    def _held_out_scores(
        self, prefix: str, f: FloatArray, labels: IntArray
    ) -> dict[str, FloatArray]:
        """The method's own loss, and the error weighted so that it estimates `risk`."""
        yardstick, machine = self.yardstick, self.yardstick.machine
        costs = yardstick.truth.sampling_cost[labels, yardstick.rule.predict(f)]
        scores = {f"{prefix}_error": costs.mean(axis=1)}
        if f"{prefix}_loss" in self.wanted and machine:
            if yardstick.margin_loss:
                losses = yardstick.margin_loss.value((2 * labels - 1) * f[..., 0])
                losses = losses * machine.class_weights[labels]
            else:
                losses = machine.terms.value(f)[:, np.arange(len(labels)), labels]
            scores[f"{prefix}_loss"] = losses.mean(axis=1)
        return scores
