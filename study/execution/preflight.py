"""What one worker does before any fits: check the store, and fill the compiler's cache."""

import socket
import tempfile
from collections.abc import Sequence

import numpy as np

from ..distributions import Truth
from ..distributions.designs import Uniform
from ..distributions.families import Tent
from ..errors import InputError
from ..learners.machine import Machine
from ..scoring.metrics import INTEGRALS
from ..scoring.scorer import LineScorer
from ..scoring.yardstick import Yardstick
from ..spec.model import Group
from ..spec.parts import points_of
from ..store.files import PARTIAL
from .compute import unpack
from .learners import MachineLearner


def preflight(payload: bytes) -> None:
    job = unpack(payload)
    for array in job.arrays:
        try:
            array.require_current(0)
            with tempfile.NamedTemporaryFile(dir=array.folder, prefix=".", suffix=PARTIAL):
                pass
        except OSError as error:
            cause = f" ({error.strerror})" if error.strerror else ""
            raise InputError(
                f"the worker on {socket.gethostname()} cannot see or write the store {array.root}"
                f"{cause}. It must lie on a file system that all workers share, at the same path"
            ) from None
    warm_up(job.groups, max(max(array.sizes) for array in job.arrays))


def warm_up(groups: Sequence[Group], largest_n: int) -> None:
    """Tiny problems along the study's routes, so that the other workers find them compiled."""
    x, labels, done = np.linspace(0, 1, 12)[:, None], np.arange(12) // 6, set()
    truth = Truth(Tent(), Uniform())
    for group in groups:
        loss, kernel = group.method.loss, group.method.kernel
        if not (loss and kernel) or loss.code or kernel.code:
            continue
        for setting in points_of(group.method.setting_axes):
            built = kernel.build(setting)
            route = (loss.build(setting).structure, type(built), getattr(built, "order", 0))
            if route in done:
                continue
            done.add(route)
            structured = largest_n > 600 and built.markov_order(1) and max(group.dimensions) == 1
            for operator in ["auto", "spline"] if structured else ["auto"]:
                machine = Machine(loss.build(setting), truth.cost, operator=operator)
                learner = MachineLearner(machine, built, np.ones(1), x)
                yardstick = Yardstick(truth, machine.rule, machine)
                metrics = {"excess_risk": INTEGRALS["excess_risk"]}
                scorer = LineScorer(yardstick, metrics, learner.evaluator_at, learner.resolution)
                scorer.score(learner.train(labels).functions)
