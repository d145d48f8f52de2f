"""Greedy coordinate descent on the active set's dual, for narrow kernels.

There most points are free and K is well conditioned, so a few cheap updates for each point beat
releasing them one at a time. Updates read a float32 copy of K, at half the memory traffic. They
only steer: each round starts from residuals in float64, and those decide when to stop.
"""

import numpy as np

from ..kernels.gram import Gram
from ..numerics import EPSILON, FloatArray, IntArray, compiled, require_square_memory
from .active_set import finish_by_active_set, subtract_rows, tolerance
from .certificate import intercept_range
from .problem import BoxDual

GREED = 0.55  # a pass moves the points whose violation is above this share of the last worst
MOST_OVERSHOOT, HALF_COUPLING = 0.55, 3.5  # the coupling at which updates overshoot by half of that
SAMPLED_ROWS = 16
ROUND_GAIN = 1e-6  # float32 can shrink the violation by about this much
LEAST_GAIN = 1e-3  # from a round that gains less, the active set takes over
MOST_ROUNDS = 6


@compiled
def steering_copy(K: FloatArray, scale: float, out: FloatArray) -> float:
    """Fill `out`, which is float32, with K's corner over `scale`, centred, plus the ρ returned.

    While Σβ = 0 neither changes the problem. Centring takes away the part of K that no feasible
    step feels, and ρ makes the method of multipliers keep Σβ near zero.
    """
    n = len(out)
    means, shares, rows, trace = np.zeros(n), np.empty(n), np.empty(n, np.int64), 0.0
    for i in range(n):
        rows[i], shares[i] = i, -1 / (n * scale)
        trace += K[i, i]
    subtract_rows(means, K, rows, n, shares)
    mean = means.sum() / n
    rho = 8 * (trace / (n * scale) - mean) / n
    for i in range(n):
        means[i] -= (mean + rho) / 2
    for i in range(n):
        for j in range(n):
            out[i, j] = K[i, j] * (1 / scale) - means[i] - means[j]
    return float(rho)


@compiled
def rescale(box: BoxDual, beta: FloatArray, residual: FloatArray, growth: float) -> None:
    """Start the fit for a C that is `growth` times the last. With few points held at a bound it is
    Cβ that stays, and else β."""
    free = held = 0
    for i in range(beta.size):
        is_free = box.lower[i] < beta[i] < box.upper[i]
        free, held = free + is_free, held + (not is_free and beta[i] != 0)
    for i in range(beta.size):
        if 8 * held < free:
            beta[i] /= growth
        else:
            residual[i] = box.target[i] - growth * (box.target[i] - residual[i])


@compiled
def stride_for(steering: FloatArray) -> float:
    """Updates should overshoot as far as the points are coupled, which is by the squares of a row
    beside its diagonal. With a narrow kernel an overshoot doubles the work."""
    n, coupling = len(steering), -1.0
    for k in range(SAMPLED_ROWS):
        i, squares = k * n // SAMPLED_ROWS, 0.0
        for j in range(n):
            squares += steering[i, j] ** 2
        coupling += squares / steering[i, i] ** 2 / SAMPLED_ROWS
    return 1 + MOST_OVERSHOOT * coupling / (coupling + HALF_COUPLING)


@compiled
def descend(
    steering: FloatArray,
    rho: float,
    box: BoxDual,
    beta: FloatArray,
    gradient: FloatArray,
    wanted: float,
    budget: int,
) -> None:
    """Move β until no violation is above `wanted`, or `budget` updates are spent.

    `gradient` is the residual less the intercept, in the units of `steering`.
    """
    _, lower, upper = box
    n, total, threshold, stride = beta.size, 0.0, np.inf, stride_for(steering)
    pending, changes = np.zeros(n, np.float32), np.empty(4, np.float32)
    marks, chosen = np.zeros(n // 8 * 8 + 8, np.uint8), np.empty(n + 8, np.int64)
    while budget > 0:
        bits = np.int64(0)  # a maximum of integers, as in `worst_violator`
        for i in range(n):
            gradient[i] -= pending[i] + rho * total
            pending[i] = 0.0
        for i in range(n):
            violation = max(gradient[i] * (beta[i] < upper[i]), -gradient[i] * (beta[i] > lower[i]))
            marks[i] = violation > threshold
            bits = max(bits, np.float64(violation).view(np.int64))
        worst = np.int64(bits).view(np.float64)
        if max(worst, abs(total) * rho) <= wanted:
            return
        waiting = 0  # updates go four at a time, and `chosen` keeps their rows where it is spent
        for i in chosen[: list_marked(marks, chosen)]:
            here = gradient[i] - pending[i]
            for k in range(waiting):
                here -= changes[k] * steering[chosen[k], i]
            if abs(here) <= threshold:
                continue
            moved = min(max(beta[i] + stride * here / steering[i, i], lower[i]), upper[i])
            chosen[waiting], changes[waiting] = i, moved - beta[i]
            total += moved - beta[i]
            beta[i], waiting, budget = moved, (waiting + 1) % 4, budget - 1
            if not waiting:
                a, b = steering[chosen[0]], steering[chosen[1]]
                c, d = steering[chosen[2]], steering[chosen[3]]
                p, q, r, s = changes[0], changes[1], changes[2], changes[3]
                for j in range(n):
                    pending[j] += p * a[j] + q * b[j] + r * c[j] + s * d[j]
        for k in range(waiting):
            a, p = steering[chosen[k]], changes[k]
            for j in range(n):
                pending[j] += p * a[j]
        threshold = GREED * worst
        budget -= 5  # a pass costs about as much as so many updates


@compiled
def list_marked(marks: FloatArray, out: IntArray) -> int:
    """`marks` are bytes of 0 and 1, and few are 1, so it looks at eight at once."""
    words, count = marks.view(np.uint64), 0
    for word in range(words.size):
        if words[word]:
            for i in range(8 * word, 8 * word + 8):
                out[np.uint64(count)] = i
                count += marks[np.uint64(i)]
    return count


@compiled
def rebalance(box: BoxDual, beta: FloatArray) -> None:
    """Restore Σβ = 0 through the free points, or through all if those have no room."""
    _, lower, upper = box
    excess, shares = beta.sum(), np.empty(beta.size)
    for i in range(beta.size):
        shares[i] = min(beta[i] - lower[i], upper[i] - beta[i])
    if not shares.sum() > abs(excess):
        for i in range(beta.size):
            shares[i] = beta[i] - lower[i] if excess > 0 else upper[i] - beta[i]
    if excess:
        rate = excess / shares.sum()
        for i in range(beta.size):
            beta[i] -= rate * shares[i]


@compiled
def converge(
    K: FloatArray,
    scale: float,
    steering: FloatArray,
    rho: float,
    box: BoxDual,
    C: float,
    beta: FloatArray,
    residual: FloatArray,
) -> bool:
    """Rounds of descent, which keep `residual` current. Says whether they reached the optimum."""
    n, capacity, before = beta.size, 0.0, np.inf
    start, gradient, changes, rows = np.empty(n), np.empty(n), np.empty(n), np.empty(n, np.int64)
    for i in range(n):
        capacity += box.upper[i] - box.lower[i]
    for _ in range(MOST_ROUNDS):
        accepted = tolerance(beta, capacity, EPSILON * C * scale)
        low, high = intercept_range(box, beta, residual, 0.0)
        violation, intercept = (low - high) / 2, (low + high) / 2
        if violation <= 10 * accepted:
            return True
        if violation > LEAST_GAIN * before:
            return False
        before, free, moved = violation, 0, 0
        for i in range(n):
            start[i], gradient[i] = beta[i], (residual[i] - intercept) / (C * scale)
            free += box.lower[i] < beta[i] < box.upper[i]
        # Less than the cost of the Cholesky factor that the active set would need.
        budget = 2 * n + 20 * free + free * free * free // (32 * n)
        wanted = max(ROUND_GAIN * violation, accepted / 10) / (C * scale)
        descend(steering, rho, box, beta, gradient, wanted, budget)
        rebalance(box, beta)
        for i in range(n):
            rows[moved], changes[moved] = i, C * (beta[i] - start[i])
            moved += beta[i] != start[i]
        subtract_rows(residual, K, rows, moved, changes)
    return False


@compiled
def gather_twins(box: BoxDual, twins: IntArray, beta: FloatArray) -> None:
    """Leave one free point among those with the same number in `twins`, as the active set would."""
    _, lower, upper = box
    holder = np.full(twins.max() + 1, -1)
    for i in range(beta.size):
        j = holder[twins[i]]
        if lower[i] < beta[i] < upper[i]:
            if j >= 0:
                both, full = beta[i] + beta[j], upper[j] if beta[j] > 0 else lower[j]
                beta[i] = min(max(both - full, lower[i]), upper[i])
                beta[j] = full if beta[i] == both - full else both - beta[i]
            if j < 0 or not lower[j] < beta[j] < upper[j]:
                holder[twins[i]] = i


def solve_by_coordinate_descent(
    gram: Gram, box: BoxDual, path: FloatArray, beta: FloatArray
) -> FloatArray:
    """β for each C. `beta` is the start, and is moved."""
    K, scale, n = gram.matrix, gram.scale, gram.n
    require_square_memory(n, copies=1.5)
    steering = np.empty((n, n), np.float32)  # NumPy asks for large pages, and Numba does not
    rho = steering_copy(K, scale, steering)
    out = np.empty((len(path), n))
    residual = box.target - path[0] * (K @ beta)
    for row, C in enumerate(path.tolist()):
        rescale(box, beta, residual, C / path[max(row - 1, 0)])
        if not converge(K, scale, steering, rho, box, C, beta, residual):
            finish_by_active_set(K, scale, box, C, beta, residual)
        out[row] = np.clip(beta, box.lower, box.upper)
    return with_twins_gathered(gram, box, out)


def twin_numbers(x: FloatArray, labels: FloatArray) -> IntArray:
    """One number for the points that have the same x and label. Empty if no two do."""
    first = np.sort(x[:, 0])
    if np.count_nonzero(first[1:] == first[:-1]):
        rows = np.ascontiguousarray(np.column_stack([x, labels]) + 0.0)  # so that no zero is -0
        distinct, numbers = np.unique(rows.view(f"V{rows[0].nbytes}"), return_inverse=True)
        if len(distinct) < len(x):
            return numbers.ravel()
    return np.empty(0, np.int64)


def with_twins_gathered(gram: Gram, box: BoxDual, betas: FloatArray) -> FloatArray:
    if len(twins := twin_numbers(gram.x, box.target)):
        for each in betas:
            gather_twins(box, twins, each)
    return betas
