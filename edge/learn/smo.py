"""Sequential minimal optimisation, for many two-class problems at once.

A single SMO step is too little work for NumPy. So each problem offers a working set of its worst
samples, all sets take their steps together as rows of one array, and one matrix product then brings
each problem's gradient up to date. Pairs are chosen as libsvm chooses them (Fan et al., 2005).

A weight here is a dual variable times its label, and a gradient is a label less the current output.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bitlens.edge.learn.kernels import KernelRows

_WORKING_SET = 128
_WHOLE = 256  # a problem up to this size is its own working set
_MOST_STEPS = 2_000_000


@dataclass(frozen=True, eq=False)
class Problem:
    members: np.ndarray  # indices of its samples
    limits: np.ndarray  # each one's label, 1 or -1, times its C


@dataclass(frozen=True, eq=False)
class Solution:
    weights: np.ndarray
    intercept: float


class _State:
    """A problem that is being solved, with the kernel rows that it used last."""

    def __init__(self, problem: Problem, kernel: KernelRows, budget: float) -> None:
        count = len(problem.members)
        self._compute = kernel(problem.members)
        self.low, self.high = problem.limits.clip(max=0), problem.limits.clip(min=0)
        self.weights, self.gradient = np.zeros(count), np.sign(problem.limits)
        self.chosen = np.zeros(0, int)
        first = self._compute(np.zeros(1, int))
        capacity = min(count, max(_WHOLE, int(budget / first.nbytes)))
        self._rows = np.empty((capacity, count), first.dtype)
        self._slots, self._owners = np.full(count + 1, -1), np.full(capacity, count)
        self._last_used = np.zeros(capacity, int)

    def violations(self) -> tuple[np.ndarray, np.ndarray]:
        """The gradients of the weights that can rise, and of those that can fall."""
        return (
            np.where(self.weights < self.high, self.gradient, -np.inf),
            np.where(self.weights > self.low, self.gradient, np.inf),
        )

    def choose(self, tolerance: float) -> bool:
        """Pick the next working set. False if the problem is solved."""
        rising, falling = self.violations()
        if rising.max() - falling.min() < tolerance:
            return False
        if len(rising) <= _WHOLE:
            self.chosen = np.arange(len(rising))
            return True
        # The worst at each end, and then some of the last set, or the sets would zigzag.
        quarter = _WORKING_SET // 4
        worst = [np.argpartition(x, quarter)[:quarter] for x in (-rising, falling)]
        is_free = np.isfinite(rising[self.chosen] - falling[self.chosen])
        wanted = np.concatenate([*worst, self.chosen[is_free], self.chosen])
        self.chosen = wanted[np.sort(np.unique(wanted, return_index=True)[1])][:_WORKING_SET]
        return True

    def working_kernel(self) -> np.ndarray:
        slots, now = self._slots[self.chosen], self._last_used.max() + 1
        self._last_used[slots[slots >= 0]] = now
        if len(missing := self.chosen[slots < 0]):
            free = np.argsort(self._last_used, kind="stable")[: len(missing)]
            self._slots[self._owners[free]] = -1
            self._slots[missing], self._owners[free], self._last_used[free] = free, missing, now
            self._rows[free] = self._compute(missing)
        return self._rows.take(self._slots[self.chosen, None] * self._rows.shape[1] + self.chosen)

    def update(self, weights: np.ndarray) -> None:
        change = weights - self.weights[self.chosen]
        moved = np.flatnonzero(change)
        self.gradient -= change[moved] @ self._rows[self._slots[self.chosen[moved]]]
        self.weights[self.chosen] = weights

    def solution(self) -> Solution:
        rising, falling = self.violations()
        free = self.gradient[np.isfinite(rising - falling)]
        return Solution(
            self.weights, free.mean() if len(free) else (rising.max() + falling.min()) / 2
        )


def solve(
    problems: list[Problem], kernel: KernelRows, tolerance: float, budget: float
) -> Iterator[Solution]:
    """Each problem's solution, in order. Kernel values take about `budget` bytes."""
    group: list[Problem] = []
    needed = 0
    for problem in problems:
        count = len(problem.members)
        # Room for a quarter of the rows is mostly enough, as only the support vectors' recur.
        size = 4 * count * max(count // 4, min(count, _WHOLE)) + 8 * min(count, _WHOLE) ** 2
        if group and needed + size > budget:
            yield from _solve_group(group, kernel, tolerance, budget)
            group, needed = [], 0
        group.append(problem)
        needed += size
    yield from _solve_group(group, kernel, tolerance, budget)


def _solve_group(
    problems: list[Problem], kernel: KernelRows, tolerance: float, budget: float
) -> list[Solution]:
    unsolved = states = [_State(problem, kernel, budget / len(problems)) for problem in problems]
    steps = 0
    while unsolved := [state for state in unsolved if state.choose(tolerance)]:
        if steps > _MOST_STEPS:
            warnings.warn("the SVM did not converge: scale the features, or lower C", stacklevel=5)
            break
        # Short sets are padded with weights that cannot move.
        width = max(len(state.chosen) for state in unsolved)
        kernels, vectors = (
            np.zeros((len(unsolved), width, width)),
            np.zeros((4, len(unsolved), width)),
        )
        for index, state in enumerate(unsolved):
            size, own = len(state.chosen), (state.weights, state.gradient, state.low, state.high)
            kernels[index, :size, :size] = state.working_kernel()
            vectors[:, index, :size] = [vector[state.chosen] for vector in own]
        is_whole = np.array([len(state.chosen) == len(state.weights) for state in unsolved])
        steps += _take_steps(kernels, vectors, tolerance, is_whole)
        for state, weights in zip(unsolved, vectors[0], strict=True):
            state.update(weights[: len(state.chosen)])
    return [state.solution() for state in states]


def _take_steps(
    kernels: np.ndarray, vectors: np.ndarray, tolerance: float, is_whole: np.ndarray
) -> int:
    """Improve the weights in place, until most sets are nearly solved. Returns the steps taken."""
    (count, width), (weights, gradient, low, high) = vectors.shape[1:], vectors.reshape(4, -1)
    gradients, rows, starts = vectors[1], kernels.reshape(-1, width), np.arange(count) * width
    diagonal = kernels.diagonal(axis1=1, axis2=2).copy()
    # Added to the gradients, these hide the weights that cannot move each way.
    no_rise, no_fall = np.where(weights < high, 0, -np.inf), np.where(weights > low, 0, np.inf)
    for step in range(1, 8 * width):
        i = (gradients + no_rise.reshape(count, -1)).argmax(axis=1) + starts
        gaps = (gradient[i] + no_rise[i])[:, None] - gradients - no_fall.reshape(count, -1)
        np.maximum(gaps, 0, out=gaps)
        if step == 1:
            # A part of a problem is not worth solving finely, as the rest will move it again.
            enough = np.maximum(0.9 * tolerance, 0.15 * gaps.max(axis=1) * ~is_whole)
        elif step % 8 == 0 and (gaps.max(axis=1) < enough).mean() > 0.8:
            break
        first = rows[i]
        strides = gaps / np.maximum(diagonal + diagonal.ravel()[i, None] - 2 * first, 1e-12)
        j = (gaps * strides).argmax(axis=1) + starts
        up, down = high[i] - weights[i], weights[j] - low[j]
        move = np.minimum(strides.ravel()[j], np.minimum(up, down))
        weights[i] = np.where(move == up, high[i], weights[i] + move)
        weights[j] = np.where(move == down, low[j], weights[j] - move)
        gradients -= move[:, None] * (first - rows[j])
        both = np.concatenate([i, j])
        no_rise[both] = np.where(weights[both] < high[both], 0, -np.inf)
        no_fall[both] = np.where(weights[both] > low[both], 0, np.inf)
    return step
