"""The protocol for a working correlation."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import fields, is_dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gee.base.arrays import Array
from gee.base.errors import DataError, listing
from gee.base.parts import Largest
from gee.correlation.layout import Layout, Outline

MAX_DENSE_ROWS = 1_000
SINGULAR = 1e-10  # An eigenvalue below this is refused in a matrix that the user gave.
NEARLY_SINGULAR = 1e-3  # An eigenvalue below this is too small,
WELL_CLEAR = 0.05  # and is raised to this.
ROUNDING = 1e-9
BISECTIONS = 45


class Association:
    """How the rows of a cluster go together, as far as arranging them needs to know."""

    name = "custom"
    alpha: Any = None
    axis: Literal["visit", "time", "subgroup"] | None = "visit"
    ordered = True
    stationary = False
    distinct = True
    takes_counts = False
    subgroup: Any = None
    period: Any = None
    person: Any = None
    outline: Outline

    @property
    def in_time(self) -> bool:
        """Whether a row's position is its visit or its time."""
        return self.axis in ("visit", "time")

    @property
    def published_name(self) -> str:
        """What a paper calls it."""
        return self.name

    def prepare(self, outline: Outline) -> Self:
        """A copy that is set up for these data. Raises if it cannot be used on them."""
        return self.replace(outline=outline)

    def on_columns(self, subgroups: tuple[str, ...], time: str | None) -> Self:
        """A copy with the names that the fit has given to the columns that it reads."""
        return self.replace(subgroup=subgroups[0]) if subgroups else self

    def replace(self, **attributes: Any) -> Self:
        """A copy with these attributes set."""
        changed = copy(self)
        vars(changed).update(attributes)
        return changed

    def settings(self) -> str:
        """What the user chose beside the name, for telling two structures apart."""
        if not is_dataclass(self):
            return ""
        chosen = {each.name: getattr(self, each.name) for each in fields(self)}
        given = {name: np.asarray(v).tolist() for name, v in chosen.items() if v is not None}
        return ", ".join(f"{name}={value!r}" for name, value in given.items())


class Correlation(Association, ABC):
    """A working correlation. Subclass it, and define `matrix` and `pair_sums`.

    Each parameter is the correlation within one class of pairs of rows, and is estimated by the
    mean product of their residuals. Structures hold no state from one iteration to the next.

    Attributes:
        name: Shown in the summary.
        alpha: Values at which to hold the parameters, or None to estimate them.
        axis: What `Layout.positions` holds: the "visit" number from 0, the "time" itself, the
            code of the column `subgroup`, or nothing (None).
        ordered: Whether the order of the visits matters.
        stationary: Whether it takes visits to be evenly spaced.
        distinct: Whether it needs one schedule, with one row of a cluster at each time.
        linear: Whether each parameter is itself the correlation in its class of pairs.
        takes_counts: Whether it reads `Layout.counts`, so that binomial counts are people.
    """

    linear = False
    reach: int  # The most visits that one cluster spans.

    @abstractmethod
    def matrix(self, alpha: Array, first: Array, second: Array) -> Array:
        """The correlation of two different rows at the positions `first` and `second`.

        The two arrays broadcast against each other.
        """

    @abstractmethod
    def pair_sums(self, values: Array, layout: Layout) -> Array:
        """Σ vⱼvₖ over each class of pairs, as (class, cluster), from values as (row, cluster)."""

    def pair_totals(self, values: Array, layout: Layout) -> Array:
        """`pair_sums`, summed over the clusters."""
        return self.pair_sums(values, layout).sum(axis=1)

    def prepare(self, outline: Outline) -> Self:
        """A copy that is set up for these data. Raises if it cannot be used on them."""
        if type(self).whiten is Correlation.whiten and outline.largest > MAX_DENSE_ROWS:
            raise DataError(
                f"corr={self.name!r} takes clusters of up to {MAX_DENSE_ROWS:,} rows, and one has "
                f"{outline.largest:,}. Use 'exchangeable', 'ar1' or 'car1', which have no limit."
            )
        reach = outline.total(_reach).value if self.axis == "visit" else outline.largest
        return self.replace(outline=outline, reach=int(reach))

    def labels(self, count: int) -> list[str]:
        """A name for each of the `count` parameters."""
        return ["alpha"] if count == 1 else [f"alpha[{index + 1}]" for index in range(count)]

    def estimate(self, means: Array, counts: Array) -> Array:
        """The parameters, from each class's mean residual product and number of pairs."""
        return means

    def smallest_eigenvalue(self, alpha: Array) -> float:
        """The smallest eigenvalue of any cluster's matrix, or a lower bound on it.

        It is positive if α is valid.
        """
        # In a rotating panel, visits that no cluster spans need not fit in one matrix.
        windows = sliding_window_view(self.example(), self.reach)
        windows = windows[:1] if self.stationary else windows
        return min(float(np.linalg.eigvalsh(self.dense(alpha, each))[0]) for each in windows)

    def mend(self, alpha: Array) -> Array:
        """Replace an `alpha` whose matrix is invalid or nearly singular; return any other as it is.

        The default shrinks towards independence.
        """
        smallest = self.smallest_eigenvalue(alpha)
        if smallest >= NEARLY_SINGULAR:
            return alpha
        shrunk = (1 - WELL_CLEAR) / (1 - smallest) * alpha  # Exact if the matrix is linear in α.
        if abs(self.smallest_eigenvalue(shrunk) - WELL_CLEAR) < ROUNDING:
            return shrunk
        low = 0.0
        high = 1.0
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            clear = self.smallest_eigenvalue(middle * alpha) >= WELL_CLEAR
            low, high = (middle, high) if clear else (low, middle)
        return low * alpha

    def whiten(self, columns: Array, layout: Layout, alpha: Array) -> Array:
        """W z for each cluster, where WᵀW = R⁻¹ and `columns` is (column, row, cluster).

        It may overwrite `columns`, and must leave padding at zero. The default factors one dense
        matrix for each pattern of visits.
        """
        return _apply(self._roots(layout, alpha), columns, layout)

    def solve(self, columns: Array, layout: Layout, alpha: Array) -> Array:
        """R⁻¹ z for each cluster. It may overwrite `columns`."""
        roots = self._roots(layout, alpha)
        return _apply(roots.mT @ roots, columns, layout)

    @property
    def solves_quickly(self) -> bool:
        """False where a subclass has a fast `whiten` but only the dense `solve`."""
        own = type(self)
        return own.solve is not Correlation.solve or own.whiten is Correlation.whiten

    def dense(self, alpha: Array, positions: Array) -> Array:
        """The matrix of rows at `positions`, for each leading index."""
        first = positions[..., :, None]
        second = positions[..., None, :]
        entries = np.broadcast_to(self.matrix(alpha, first, second), (first + second).shape)
        return np.where(np.eye(positions.shape[-1], dtype=bool), 1.0, entries)

    def example(self) -> Array:
        """The positions over which `working_correlation` is shown."""
        return np.arange(len(self.outline.visits) if self.axis == "visit" else self.outline.largest)

    def to_user(self, alpha: Array) -> Array:
        """α as the result reports it."""
        return alpha

    def from_user(self, alpha: Array) -> Array:
        """The inverse of `to_user`."""
        return alpha

    def held(self) -> Array | None:
        """The parameters to hold fixed, as `whiten` takes them."""
        return None if self.alpha is None else self.from_user(np.ravel(self.alpha).astype(float))

    def check_held(self, expected: int) -> None:
        """Refuse a given α that is not `expected` numbers, or not valid for these data."""
        if self.alpha is None:
            return
        held = self.held() if np.asarray(self.alpha).dtype.kind in "iuf" else None
        if held is None or len(held) != expected or not np.isfinite(held).all():
            raise DataError(
                f"corr={self.name!r} needs {expected} number(s) as `alpha` on these data: "
                f"{listing(self.labels(expected))}."
            )
        if not self.smallest_eigenvalue(held) > SINGULAR:
            raise DataError(
                f"alpha={self.alpha} does not give a valid {self.name} correlation for clusters of "
                f"up to {self.outline.largest:,} rows. Choose a value nearer zero."
            )

    def lowest(self, partners: float) -> float:
        """The least that an estimate can be, when a row is in so many pairs on average."""
        return -1.0

    def lower_bounds(self, alpha: Array, partners: Array) -> Array:
        """Each parameter's `lowest`, from a row's mean number of partners in each class."""
        return np.full(len(alpha), self.lowest(partners.sum()))

    def _roots(self, layout: Layout, alpha: Array) -> Array:
        examples, _ = layout.patterns
        real = layout.present[:, examples].T
        positions = layout.positions[:, examples].T if self.axis else np.arange(layout.height)
        matrices = self.dense(alpha, positions)
        matrices = np.where(real[:, :, None] & real[:, None, :], matrices, np.eye(layout.height))
        return np.linalg.inv(np.linalg.cholesky(matrices))


def _reach(layout: Layout, _: Array) -> Largest:
    return Largest((layout.positions[-1] - layout.positions[0]).max() + 1)


def _apply(matrices: Array, columns: Array, layout: Layout) -> Array:
    if len(matrices) == 1:
        return matrices[0] @ columns
    by_cluster = np.ascontiguousarray(columns.transpose(2, 1, 0))
    columns[...] = (matrices[layout.patterns[1]] @ by_cluster).transpose(2, 1, 0)
    return columns
