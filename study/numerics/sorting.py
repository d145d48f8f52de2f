"""Sorting and selecting for compiled code. Numba's own take several times as long to compile."""

import numpy as np

from . import FloatArray, IntArray, compiled


@compiled
def stable_order(keys: FloatArray) -> IntArray:
    """A stable argsort, which merges runs of twice the length in each pass."""
    n, run = keys.size, 1
    order, merged = np.empty(n, np.int64), np.empty(n, np.int64)
    for i in range(n):
        order[i] = i
    while run < n:
        for start in range(0, n, 2 * run):
            middle, end = min(start + run, n), min(start + 2 * run, n)
            left, right = start, middle
            for place in range(start, end):
                if right < end and (left == middle or keys[order[right]] < keys[order[left]]):
                    merged[place], right = order[right], right + 1
                else:
                    merged[place], left = order[left], left + 1
        order, merged, run = merged, order, 2 * run
    return order


@compiled
def order_statistic(values: FloatArray, rank: int) -> float:
    """Hoare's selection, which reorders `values`."""
    low, high = 0, values.size - 1
    while low < high:
        pivot, left, right = values[rank], low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        if right < rank:
            low = left
        if rank < left:
            high = right
    return float(values[rank])
