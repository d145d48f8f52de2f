"""What a study will need, before it runs."""

import time
from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..execution.compute import one_thread
from ..execution.samples import Replicate
from ..execution.trial import Trial
from ..spec.model import Group, Scenario
from ..spec.parts import cell_count, points_of

WORKER_BYTES = 4e8  # the interpreter, its libraries, and one batch of scoring
LONGEST_PILOT_SECONDS = 5.0
PILOT_SETTINGS = 3


@dataclass(frozen=True)
class Forecast:
    """`disk` is before compression, and `memory` is one worker's."""

    fits: int
    files: int
    disk: float
    memory: float


def forecast(scenario: Scenario, group: Group) -> Forecast:
    blocks = -(-scenario.replicates // scenario.block)
    files = len(scenario.n) * blocks * group.cells
    chunk = 8 * scenario.block * cell_count(group.method.axes) * len(group.fields)
    fits = len(scenario.n) * scenario.replicates * cell_count(group.axes)
    return Forecast(
        fits, files, files * max(chunk, 4096), WORKER_BYTES + chunk + _fit_bytes(scenario, group)
    )


def _fit_bytes(scenario: Scenario, group: Group) -> float:
    method, n, d = group.method, max(scenario.n), max(group.dimensions)
    vectors = 8.0 * n * (80 + 12 * cell_count(method.path_axes) + scenario.block * (d + 1))
    setting = next(points_of(method.setting_axes))
    if method.kernel is None or (machine := group.yardstick(0, setting).machine) is None:
        return vectors
    kernel = method.kernel.build(setting)
    if machine.is_joint:
        return vectors + 8 * n**2 * (1.2 + (machine.classes - 1) ** 2)
    if kernel.markov_order(d):
        return vectors
    rank = kernel.feature_count(d) if d > 1 or not kernel.may_have_low_rank(d) else 200
    return vectors + 8 * n * min(4.2 * n, 4 * rank)


def pilot_seconds(scenario: Scenario, group: Group) -> float:
    """CPU seconds for the group, from a few fits at each n. Past a size that takes several
    seconds, the growth seen so far is carried on."""
    settings = list(points_of(group.method.setting_axes))
    tried = [settings[i] for i in {*np.linspace(0, len(settings) - 1, PILOT_SETTINGS).astype(int)}]
    seconds: list[float] = []
    with one_thread():
        for n in scenario.n:
            if seconds and seconds[-1] > LONGEST_PILOT_SECONDS:
                sizes, power = scenario.n[: len(seconds)], 2.0
                if len(seconds) > 1:
                    power = np.log(seconds[-1] / seconds[-2]) / np.log(sizes[-1] / sizes[-2])
                seconds.append(seconds[-1] * (n / sizes[-1]) ** float(np.clip(power, 1, 3)))
            else:
                seconds.append(float(np.mean([_time_path(group, n, setting) for setting in tried])))
    replicates = -(-scenario.replicates // scenario.block) * scenario.block
    return sum(seconds) * len(settings) * group.cells * replicates


def _time_path(group: Group, n: int, setting: dict[str, object]) -> float:
    """The first run may compile and fill caches, so it is left out."""
    trial, times = Trial(group, 0, n, setting, group.fields), []
    for number in range(4):
        started = time.perf_counter()
        try:
            trial.run(Replicate(group.seed, group.distribution, 0, n, number))
        except Exception as error:
            raise InputError(
                f"{group.path} fails at n = {n}: {type(error).__name__}: {error}"
            ) from error
        times.append(time.perf_counter() - started)
        if sum(times[1:]) > 0.3:
            break
    return float(np.mean(times[1:]))
