"""People in clusters over the periods of a trial."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.base.parts import Largest
from gee.correlation import cohort
from gee.correlation.exchangeable import MAX_WEIGHT_RATIO, all_pairs, grouped_pairs
from gee.correlation.layout import Layout, Outline
from gee.correlation.nested import Hierarchical
from gee.correlation.spacing import TICKS, periods_in_a_step
from gee.correlation.structure import NEARLY_SINGULAR, WELL_CLEAR, Correlation

MAX_PERIODS = 200


@dataclass(frozen=True)
class Periods(Hierarchical):
    """A trial over periods: two people have one correlation within a period, and one between.

    Args:
        period: The column of periods, which is also the fit's `time`.
        person: For a cohort, the column that tells the people of a cluster apart. A third
            correlation is then that within a person.
        decay: Whether the correlation d periods apart is `within · decay^d`. A person's own rows
            then have `(1 − within) · (decay within person)^d` more. Numbers and dates give the
            distance, so a period without data leaves a gap. One period is the shortest step
            between two, unless they are numbered from 1.
        alpha: Values to hold fixed: `(within, between)` or `(within, decay)`, followed by the
            correlation or decay within a person if there is one.
    """

    period: Any = field()
    person: Any = None
    decay: bool = False
    alpha: Any = None
    name = "periods"
    distinct = False
    periods_in_a_step = 1.0

    # Inside, a decay is the correlation that it gives to the nearest periods. So α is always the
    # mean product in the classes (within period, between periods, within person).

    def __post_init__(self) -> None:
        if self.period is None:
            raise DataError("gee.Periods needs the column of periods, as in gee.Periods('period').")
        if not isinstance(self.decay, bool | np.bool_):
            raise DataError(
                f"decay is True or False, not {self.decay!r}. To hold it at a value, write "
                "gee.Periods(period, decay=True, alpha=(within, decay))."
            )
        rates = np.ravel(self.alpha)[1:] if self.decay and self.alpha is not None else np.empty(0)
        if rates.dtype.kind in "iuf" and ((rates < 0) | (rates > 1)).any():
            raise DataError(f"A decay lies between 0 and 1, but alpha={self.alpha}.")

    @property
    def ordered(self) -> bool:  # type: ignore[override]
        return self.decay

    @property
    def subgroup(self) -> Any:
        return self.person

    @property
    def takes_counts(self) -> bool:  # type: ignore[override]
        return self.person is None

    @property
    def published_name(self) -> str:
        if self.decay:
            return "exponential decay"
        return "nested exchangeable" if self.person is None else "block exchangeable"

    def on_columns(self, subgroups: tuple[str, ...], time: str | None) -> Self:
        return self.replace(period=time, person=subgroups[0] if subgroups else None)

    def prepare(self, outline: Outline) -> Self:
        if self._is_nested:
            return super().prepare(outline)
        most = outline.total(lambda layout, _: Largest(layout.slots.positions.shape[1])).value
        if most > MAX_PERIODS:
            raise DataError(
                f"With `person` or `decay`, gee.Periods takes up to {MAX_PERIODS} periods in a "
                f"cluster, and one has {most:,}. Group the times into longer periods."
            )
        if self.person is None and self.alpha is None and outline.total(_fullest_period).value < 2:
            raise DataError(
                "A decay is between the people of a cluster, but each cluster has one row a "
                f"period. For totals or means, use time={self.period!r} and corr='ar1'."
            )
        step = periods_in_a_step(outline.visits) if self.decay else 1.0
        return self.replace(outline=outline, reach=int(most), periods_in_a_step=step)

    def labels(self, count: int) -> list[str]:
        if self.decay:
            return ["within period", "decay", "decay within person"][:count]
        return ["within period", "between periods", "within person"][:count]

    def matrix(self, alpha: Array, first: Array, second: Array) -> Array:
        apart = np.abs(first[..., 0] - second[..., 0])
        shared = self._shared(alpha, apart)
        if self.person is None:
            return shared
        if self.decay:
            own = (1 - alpha[0]) * _rates(alpha)[1] ** (apart / TICKS)
        else:
            own = alpha[2] - alpha[1]
        return shared + (first[..., 1] == second[..., 1]) * own

    def pair_sums(self, values: Array, layout: Layout) -> Array:
        if self._is_nested:
            return super().pair_sums(values, layout)
        totals = layout.slots.sums(layout.unfold(layout.weigh(values)))
        within = (np.square(totals).sum(axis=1) - np.square(values).sum(axis=0)) / 2
        if self.decay:
            neighbours = np.diff(layout.slots.positions, axis=1) == TICKS
            between = np.sum(totals[:, 1:] * totals[:, :-1] * neighbours, axis=1)
        else:
            between = all_pairs(values, layout) - within
        if self.person is None:
            return np.array([within, between])
        if self.decay:
            own = np.sum(values[1:] * values[:-1] * (layout.own_gaps == TICKS), axis=0)
        else:
            own = grouped_pairs(values, layout, layout.persons)
        return np.array([within, between - own, own])

    def estimate(self, means: Array, counts: Array) -> Array:
        if not self.decay:
            return means
        # A decay belongs to a variance, and lies from 0 to 1.
        within = max(means[0], 0)
        between = np.clip(means[1], 0, within)
        return np.array([within, between, *np.maximum(means[2:], between)])

    def to_user(self, alpha: Array) -> Array:
        if not self.decay:
            return alpha
        return np.append(alpha[0], _rates(alpha) ** (1 / self.periods_in_a_step))

    def from_user(self, alpha: Array) -> Array:
        if not self.decay or len(alpha) < 2:
            return alpha
        rates = alpha[1:] ** self.periods_in_a_step
        between = alpha[0] * rates[0]
        return np.array([alpha[0], between, *between + (1 - alpha[0]) * rates[1:]])

    def lower_bounds(self, alpha: Array, partners: Array) -> Array:
        between_people = super().lower_bounds(alpha[:2], partners[:2])
        return np.append(between_people, -1 / partners[2:].clip(min=1))

    def smallest_eigenvalue(self, alpha: Array) -> float:
        if self._is_nested:
            return super().smallest_eigenvalue(alpha)
        own = self._own_part(alpha).smallest_eigenvalue(self.reach)
        return own * self._shared_ratio(alpha) if own > 0 else own

    def mend(self, alpha: Array) -> Array:
        if self._is_nested:
            return super().mend(alpha)
        if self.decay:
            rates = self.to_user(alpha)
            too_high = (rates > 1 - NEARLY_SINGULAR) & (np.arange(len(alpha)) != 1)
            if too_high.any():
                alpha = self.from_user(np.where(too_high, 1 - WELL_CLEAR, rates))
            return self.estimate(alpha, alpha)
        is_clear = self._own_part(alpha).smallest_eigenvalue(self.reach) >= NEARLY_SINGULAR
        if is_clear and self._shared_ratio(alpha) >= 1 / MAX_WEIGHT_RATIO:
            return alpha
        within = max(alpha[0], 0)
        return Correlation.mend(self, np.array([within, np.clip(alpha[1], 0, within), alpha[2]]))

    def whiten(self, columns: Array, layout: Layout, alpha: Array) -> Array:
        if self._is_nested:
            return super().whiten(columns, layout, alpha)
        return self._root(layout, alpha).whiten(columns)

    def solve(self, columns: Array, layout: Layout, alpha: Array) -> Array:
        if self._is_nested:
            return super().solve(columns, layout, alpha)
        return self._root(layout, alpha).solve(columns)

    @property
    def _is_nested(self) -> bool:
        return self.person is None and not self.decay

    def _shared(self, alpha: Array, apart: Array) -> Array:
        """The correlation of two people whose positions are so far apart."""
        if self.decay:
            return alpha[0] * _rates(alpha)[0] ** (apart / TICKS)
        return np.where(apart == 0, alpha[0], alpha[1])

    def _own_part(self, alpha: Array) -> cohort.OwnPart:
        """What is left of R without the part that all people share."""
        if self.person is None:
            return cohort.OwnPart(1 - alpha[0])
        if self.decay:
            return cohort.Decaying(1 - alpha[0], _rates(alpha)[1])
        return cohort.Lasting(1 - alpha[0], alpha[2] - alpha[1])

    def _root(self, layout: Layout, alpha: Array) -> cohort.Root:
        periods = layout.slots.positions
        shared = self._shared(alpha, np.abs(periods[:, :, None] - periods[:, None, :]))
        return cohort.Root(layout, self._own_part(alpha), shared)

    def _shared_ratio(self, alpha: Array) -> float:
        """The least share of any variance that is left once the shared part is added."""
        if 0 <= alpha[1] <= alpha[0]:
            return 1.0

        def worst(layout: Layout, _: Array) -> Largest:
            return Largest(-np.linalg.eigvalsh(self._root(layout, alpha).inflation).min())

        return min(1.0, -self.outline.total(worst).value)


def _rates(alpha: Array) -> Array:
    """The decay over the shortest step between periods, and then any within a person."""
    shared = alpha[1] / alpha[0] if alpha[0] > 0 else 0.0
    own = (alpha[2:] - alpha[1]) / (1 - alpha[0])
    return np.append(shared, own).clip(min=0)


def _fullest_period(layout: Layout, _: Array) -> Largest:
    return Largest(layout.runs.sizes.max())
