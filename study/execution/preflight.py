"""What one worker does before any fits: check the store, and fill the compiler's cache."""

import socket
from collections.abc import Sequence

import numpy as np

from ..distributions.families import Tent
from ..errors import InputError
from ..learners import LambdaPath, Recipe, learner_for
from ..measures import MEASURES, Case
from ..measures.integration.line import LineIntegrator
from ..sources import Sample, Sampling, source_for
from ..spec.model import Group
from ..spec.parts import points_of
from .job import unpack


def preflight(payload: bytes) -> None:
    job = unpack(payload)
    for array in job.arrays:
        try:
            array.require_writable()
        except OSError as error:
            reason = getattr(error.__cause__ or error, "strerror", None)
            cause, root = f" ({reason})" if reason else "", array.storage.locate()
            raise InputError(
                f"the worker on {socket.gethostname()} cannot see or write the store {root}"
                f"{cause}. It must lie on a file system that all workers share, at the same path"
            ) from None
    warm_up(job.groups, max(max(array.sizes) for array in job.arrays))


def warm_up(groups: Sequence[Group], largest_n: int) -> None:
    """Tiny problems along the study's routes, so that the other workers find them compiled."""
    sample = Sample(np.linspace(0, 1, 12)[:, None], np.arange(12) // 6)
    tent = source_for(Tent(), Sampling())
    integrands = [*MEASURES["excess_risk"].integrands, *MEASURES["gckl"].integrands]
    done = set()
    for group in groups:
        loss, kernel = group.method.loss, group.method.kernel
        if not (loss and kernel) or loss.code or kernel.code:
            continue
        for setting in (group.scoped(0, point) for point in points_of(group.method.setting_axes)):
            built = kernel.build(setting)
            route = (loss.build(setting).structure, type(built), getattr(built, "order", 0))
            if route in done:
                continue
            done.add(route)
            structured = largest_n > 600 and built.markov_order(1) and max(group.dimensions) == 1
            for operator in ["auto", "spline"] if structured else ["auto"]:
                learner = learner_for(Recipe(loss.build(setting), 2, operator=operator))
                paths = learner.fit([sample], LambdaPath(built, np.ones(1), len(sample.x)))
                case = Case(tent, learner)
                assert case.line
                LineIntegrator(case, case.line, integrands, paths).totals()
