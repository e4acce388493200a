"""The data of a quasi-likelihood, checked and arranged as `gee.fit` would."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, warn
from gee.base.parts import Parts
from gee.columns.column import read_column
from gee.columns.labels import Labels, observed_levels
from gee.correlation.independence import Independence
from gee.correlation.names import as_correlation
from gee.correlation.structure import Correlation
from gee.data.blocks import Block
from gee.data.events import event_of_labels
from gee.data.recipe import read_recipe
from gee.data.selection import select_rows
from gee.data.study import build_study
from gee.families.names import family_and_link
from gee.families.scalar import Binomial, Family
from gee.marginal.conventions import Convention
from gee.marginal.dispersion import Dispersion
from gee.marginal.model import Model
from gee.marginal.scalar_covariance import ScalarCovariance
from gee.marginal.variance import variance_of
from gee.ppl.libraries import Namespace, Tensor
from gee.ppl.rows import as_data, by_row, is_several


@dataclass(frozen=True, eq=False)
class Outcome:
    """Arrays over "rows" hold only the rows that are used, in the user's order.

    Attributes:
        shape: That of `observed`.
        kept: The positions of those rows in it, once it is flat; None for all.
    """

    name: str
    shape: tuple[int, ...]
    kept: Array | None
    blocks: list[Block]
    covariance: ScalarCovariance
    has_groups: bool

    @property
    def family(self) -> Family:
        return self.covariance.variance.family

    @property
    def independent(self) -> bool:
        return isinstance(self.covariance.structure, Independence)

    @cached_property
    def y(self) -> Array:
        return self.in_rows([block.y for block in self.blocks])

    @cached_property
    def weights(self) -> Array:
        roots = [block.root_weight for block in self.blocks]
        return self.in_rows([1.0 if root is None else root**2 for root in roots])

    @cached_property
    def clusters(self) -> Array:
        """Each row's place in `labels`."""
        return self.in_rows([_cell_clusters(block) for block in self.blocks]).astype(int)

    @property
    def labels(self) -> pd.Index:
        return self.blocks[0].labels.to_flat_index()

    def fallback(self) -> Self | None:
        """With the estimator of α that `gee.fit` turns to where the first is not valid."""
        if (covariance := self.covariance.fallback()) is None:
            return None
        visits = self.covariance.structure.outline.visits
        return replace(self, covariance=covariance.prepared(Parts(self.blocks), visits))

    def used(self, xp: Namespace, mu: Tensor) -> Tensor:
        """The user's expression for the mean, over the rows."""
        flat = xp.broadcast_to(mu, self.shape).ravel()
        return flat if self.kept is None else flat[self.kept]

    def in_rows(self, by_block: list[Any]) -> Array:
        """From each block's values over its cells, along the last axis, to values over the rows."""
        size = math.prod(self.shape) if self.kept is None else len(self.kept)
        rows = np.empty((*np.shape(by_block[0])[:-1], size))
        for block, values in zip(self.blocks, by_block, strict=True):
            real = block.observed()
            rows[..., block.rows[real]] = values[..., real] if np.ndim(values) else values
        return rows

    def check_mean(self, shape: tuple[int, ...]) -> None:
        """Refuse a mean that does not broadcast to the outcome."""
        lengths = zip(reversed(shape), reversed(self.shape), strict=False)
        if len(shape) > len(self.shape) or any(own not in (1, due) for own, due in lengths):
            raise DataError(
                f"`mu` of {self.name!r} has the shape {shape}, but `observed` has {self.shape}. "
                "Give one mean for each row."
            )


def read_outcome(
    name: str,
    observed: Any,
    groups: Any,
    time: Any,
    family: str | Family,
    corr: str | Correlation,
    weights: Any,
) -> Outcome:
    """From the arguments of `quasi_likelihood`."""
    chosen, link = family_and_link(family, None)
    if not isinstance(chosen, Family):
        raise DataError(
            f"A quasi-likelihood takes one number a row, so not the {chosen.name} family. Write "
            "the library's own categorical likelihood, which `calibrate` corrects too."
        )
    structure = as_correlation(corr)
    if structure.period is not None:
        raise DataError(
            "A quasi-likelihood does not take gee.Periods. Pass the periods to gee.Nested, or "
            "use gee.fit and add that fit to the model."
        )
    Model(chosen, link, structure).checked(groups is not None, time is not None)
    observed = as_data(f"`observed` of {name!r}", observed)
    shape = np.shape(observed)
    arrays = {
        "groups": _ids(f"`groups` of {name!r}", groups, shape),
        "subgroup": _ids(f"gee.Nested of {name!r}", structure.subgroup, shape),
        "time": by_row(f"`time` of {name!r}", time, shape, along_visits=True),
        "weights": by_row(f"`weights` of {name!r}", weights, shape),
    }
    table = {"observed": by_row(f"`observed` of {name!r}", observed, shape)}
    _require_clear_event(name, table["observed"], chosen)
    if isinstance(chosen, Binomial):
        _require_proportions(name, table["observed"])
    recipe, frame = read_recipe("observed ~ 1", table, {}, **arrays)
    structure = structure.on_columns(recipe.subgroups, recipe.time)
    selection = select_rows(frame, recipe, structure)
    study = build_study(selection, chosen, structure)
    warn(*study.warnings)
    covariance = ScalarCovariance(
        variance=variance_of(chosen),
        structure=structure,
        fixed_dispersion=None,
        convention=Convention(),
        dispersion_model=Dispersion(Convention()),
    ).prepared(study.blocks, selection.visits)
    (sample,) = selection.samples.items
    return Outcome(name, shape, sample.kept, study.blocks.items, covariance, groups is not None)


def uncalibrated(name: str) -> DataError:
    return DataError(
        f"{name!r} is a quasi-likelihood, which has no scale of its own, so a sampler would give "
        "it the wrong spread. Sample the model with gee.ppl.calibrate(model)."
    )


def _ids(what: str, ids: Any, shape: tuple[int, ...]) -> Any:
    """One array, or a list of them."""
    if is_several(ids, shape):
        return [by_row(what, each, shape) for each in ids]
    return by_row(what, ids, shape)


def _require_clear_event(name: str, observed: Any, family: Family) -> None:
    """`gee.fit` would advise a formula, and here there is none."""
    column, _ = read_column(pd.Series(observed, name="observed"))
    if not isinstance(column, Labels) or not len(levels := observed_levels([column.census()])):
        return
    try:
        event_of_labels(name, levels, column, family)
    except DataError:
        raise DataError(
            f"`observed` of {name!r} holds the labels {listing(levels)}, whose values are not "
            "clear. Convert numbers with pd.to_numeric. Code an event as 1 and its opposite as 0, "
            "as in data['y'].map({'died': 1, 'lived': 0})."
        ) from None


def _require_proportions(name: str, observed: Any) -> None:
    values = np.asarray(observed)
    if values.dtype.kind in "iuf" and (values > 1).any():
        raise DataError(
            f"The binomial family takes outcomes from 0 to 1, but {name!r} goes up to "
            f"{np.nanmax(values):g}. For counts out of a total, pass the proportions as "
            "`observed`, a probability as `mu`, and the totals as `weights`."
        )


def _cell_clusters(block: Block) -> Array:
    layout = block.layout
    return layout.unfold(np.broadcast_to(block.clusters, layout.present.shape))
