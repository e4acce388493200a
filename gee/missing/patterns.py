"""Subjects counted by their pattern of seen and missed visits."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gee.base.arrays import Array


@dataclass(frozen=True, eq=False)
class Patterns:
    """`seen` is (pattern, visit), with the commonest first, and `counts` is (pattern, arm)."""

    seen: Array
    counts: Array

    @classmethod
    def count(cls, seen: Array, arm: Array) -> Self:
        """From `seen` as (subject, visit), and each subject's arm as a code."""
        packed = np.packbits(~seen, axis=1)
        keys = packed.view(f"V{packed.shape[1]}").ravel()  # A subject's visits as one value.
        _, example, pattern = np.unique(keys, return_index=True, return_inverse=True)
        counts = np.zeros((len(example), arm.max() + 1), int)
        np.add.at(counts, (pattern, arm), 1)
        order = np.argsort(-counts.sum(axis=1), kind="stable")
        return cls(seen[example[order]], counts[order])

    @property
    def dropped_out(self) -> Array:
        """As (pattern, visit): seen neither at this visit nor after it."""
        backwards = self.seen[:, ::-1]
        return ~np.logical_or.accumulate(backwards, axis=1)[:, ::-1]

    @property
    def gaps(self) -> Array:
        """As (pattern, visit): missed, but seen later."""
        return ~self.seen & ~self.dropped_out

    @property
    def monotone(self) -> Array:
        return np.asarray(~self.gaps.any(axis=1))

    @property
    def texts(self) -> list[str]:
        """Each pattern as X for seen and a dot for missed."""
        marks = np.where(self.seen, "X", ".")
        return marks.view(f"U{marks.shape[1]}").ravel().tolist()

    @property
    def arm_sizes(self) -> Array:
        return self.counts.sum(axis=0)

    def subjects(self, where: Array) -> Array:
        """As (arm, visit), the subjects for whom `where`, a (pattern, visit) array, is true."""
        return self.counts.T @ where
