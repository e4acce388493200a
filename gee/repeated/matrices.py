"""An MMRM's covariance matrices over visits, as functions of their parameters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.repeated.structures import Correlations, VisitStructure


@dataclass(frozen=True, eq=False)
class Matrices:
    """A covariance for each arm. Its parameters are the log variances and then α.

    Attributes:
        used: The positions of `visits` in the schedule, which may have others with no outcome.
        by: The column of the `arms`, if there are several.
    """

    structure: VisitStructure
    schedule: pd.Index
    used: Array
    equal_variances: bool
    by: str | None
    arms: pd.Index

    @property
    def visits(self) -> pd.Index:
        return self.schedule[self.used]

    @cached_property
    def correlations(self) -> Correlations:
        return self.structure.over(self.schedule, self.used)

    @property
    def n_variances(self) -> int:
        return 1 if self.equal_variances else len(self.used)

    @property
    def shape(self) -> tuple[int, int]:
        """That of the parameters: (arm, parameter)."""
        return len(self.arms), self.n_variances + len(self.correlations.labels)

    def at(self, parameters: Array) -> Array:
        """(arm, visit, visit)."""
        return np.array([self._scale(own) * self.correlation(own) for own in parameters])

    def correlation(self, own: Array) -> Array:
        """R at one arm's parameters."""
        return self.correlations.matrix(own[self.n_variances :])

    def slopes(self, own: Array) -> Array:
        """The derivatives of one arm's matrix, as (parameter, visit × visit)."""
        of_alpha = self.correlations.slopes(own[self.n_variances :])
        slopes = np.concatenate([self._halves * self.correlation(own), of_alpha]) * self._scale(own)
        return slopes.reshape(len(own), -1)

    def bend(self, own: Array, weights: Array) -> Array:
        """The second derivatives of Σ weights · matrix."""
        count = self.n_variances
        bend = np.zeros((len(own), len(own)))
        bend[:count] = (self._halves * weights).reshape(count, -1) @ self.slopes(own).T
        bend[count:, :count] = bend[:count, count:].T
        bend[count:, count:] = self.correlations.bend(own[count:], weights * self._scale(own))
        return bend

    def start(self, variances: Array, correlations: Array) -> Array:
        """One arm's parameters near these."""
        logs = np.log(variances.mean(keepdims=True) if self.equal_variances else variances)
        return np.append(logs, self.correlations.start(correlations))

    def _scale(self, own: Array) -> Array:
        return np.exp(np.tensordot(own[: self.n_variances], self._halves, 1))

    @cached_property
    def _halves(self) -> Array:
        """Half the number of a pair's visits that have each variance."""
        count = len(self.used)
        members = np.ones((1, count)) if self.equal_variances else np.eye(count)
        return (members[:, :, None] + members[:, None, :]) / 2
