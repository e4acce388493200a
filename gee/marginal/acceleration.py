"""Anderson acceleration of a fixed-point iteration."""

import numpy as np

from gee.base.arrays import Array

DEPTH = 5
MAX_STRETCH = 50
PATIENCE = 6
PACES = (1 / 8, 4)


class Anderson:
    """Extrapolates from the last few steps. It cures both creeping and oscillation."""

    def __init__(self) -> None:
        self._targets: list[Array] = []
        self._changes: list[Array] = []
        self._pace = 1.0
        self._shortest = np.inf
        self._stalled: list[Array] = []

    def forget(self) -> None:
        self._targets = []
        self._changes = []

    def improve(self, position: Array, change: Array) -> Array:
        """A better move than `change` from `position`, or `change` itself."""
        self._watch(change)
        change = change if self._pace == 1 else self._pace * change
        self._targets = [*self._targets[-DEPTH:], position + change]
        self._changes = [*self._changes[-DEPTH:], change]
        if len(self._changes) < 2:
            return change
        earlier = np.array(self._changes[:-1]) - change
        lengths = np.sqrt(np.einsum("ij,ij->i", earlier, earlier)) + 1e-300
        weights = np.linalg.lstsq(earlier.T / lengths, -change, rcond=1e-6)[0] / lengths
        move = change + weights @ (np.array(self._targets[:-1]) - self._targets[-1])
        # A move against the plain step heads for a repelling point, such as a boundary.
        if move @ change > 0 and move @ move < min(MAX_STRETCH**2 * (change @ change), 1):
            return move
        self._targets = self._targets[-1:]
        self._changes = self._changes[-1:]
        return change

    def _watch(self, change: Array) -> None:
        """Where steps stop shrinking, slow down in a cycle, and hurry along a straight path."""
        length = float(change @ change)
        self._stalled = [] if length < self._shortest else [*self._stalled, change]
        self._shortest = min(length, self._shortest)
        if len(self._stalled) < PATIENCE:
            return
        path = np.linalg.norm(self._stalled, axis=1).sum()
        straight = np.linalg.norm(np.sum(self._stalled, axis=0)) > 0.7 * path
        self._pace = float(np.clip(self._pace * (1.5 if straight else 0.5), *PACES))
        self._shortest = np.inf
        self._stalled = []
        self.forget()
