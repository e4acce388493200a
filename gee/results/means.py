"""Marginal means, slopes and contrasts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from gee.base.errors import DataError, listing
from gee.base.options import choose
from gee.inference.contrasts import EFFECTS, check_count, compare, contrast_weights, level_text
from gee.inference.multiplicity import ADJUSTMENTS
from gee.inference.pooling import Rubin
from gee.inference.quantities import Quantities
from gee.results.estimates import Estimates

CONTRAST, CATEGORY = "contrast", "category"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Means(Estimates):
    """Marginal means, slopes, or contrasts of them. `tidy()` has a column for each factor."""

    _parts: tuple[Quantities, ...]  # One for each imputed data set.
    _rules: Rubin | None
    _factors: tuple[str, ...]  # What `contrast` compares unless it is told otherwise.
    _about: Mapping[str, str]
    _outcome: str
    _kind: str  # "probability", "mean", "link", "slope", or an effect.
    _categorical: bool  # Whether the column "category" is the outcome's.

    @classmethod
    def _of(
        cls,
        keys: pd.DataFrame,
        parts: Sequence[Quantities],
        rules: Rubin | None,
        adjust: str | None = None,
        **members: Any,
    ) -> Self:
        return cls(
            _names=cell_names(keys),
            _keys={name: column.array for name, column in keys.items()},
            _quantities=replace(rules.pool(parts) if rules else parts[0], adjust=adjust),
            _parts=tuple(parts),
            _rules=rules,
            **members,
        )

    def contrast(
        self,
        method: Any = "pairwise",
        effect: str | None = None,
        adjust: str | None = None,
        *,
        reference: Any = None,
        over: str | Sequence[str] | None = None,
    ) -> "Means":
        """Compare the factor's levels within each `by` cell.

        Called on contrasts, it compares them across the `by` variable, as for a difference
        between arms in the change from baseline.

        Args:
            method: `"pairwise"` (each level less each later one), `"reference"` (each less the
                reference), `"consecutive"` (each less the one before), or weights: a list with one
                for each level, a dict from level to weight, or a dict of those by name.
            effect: `"difference"`, `"ratio"` or `"odds_ratio"`. By default a difference, except
                that ratios are compared by their ratio.
            adjust: `"holm"`, `"bonferroni"` or `"max-t"`, over all rows of the table.
            reference: The reference level; by default the first.
            over: The variable or variables to compare, if not the factor.
        """
        effect = self._effect(effect)
        adjust = None if adjust is None else choose("adjust", adjust, ADJUSTMENTS)
        keys = pd.DataFrame(self._keys, range(len(self._names)))
        over = (
            list(self._factors) if over is None else [over] if isinstance(over, str) else list(over)
        )
        if not over or not set(over) <= set(keys):
            raise DataError(
                f"There is nothing to compare over {listing(over) or 'a factor'}. These estimates "
                f"vary over {listing(keys) or 'nothing'}: name a factor in means(), or `over`."
            )
        within = keys.drop(columns=over)
        level, levels = pd.factorize(_joined(keys[over]))
        group = within.groupby(list(within), sort=False).ngroup() if within.size else 0 * level
        sign = "-" if effect == "difference" else "/"
        names, weights = contrast_weights(method, levels.tolist(), reference, sign)
        count = int(group.max()) + 1
        check_count(count * len(names))
        matrix = (np.arange(count)[:, None, None] == np.asarray(group)) * weights[:, level]
        first = np.unique(group, return_index=True)[1]
        labels = within.iloc[first.repeat(len(names))].reset_index(drop=True)
        names = names * count
        if CONTRAST in labels:
            names = [f"({a}) by ({b})" for a, b in zip(labels.pop(CONTRAST), names, strict=True)]
        labels.insert(0, CONTRAST, names)
        about = {**self._about, "Effect": effect.replace("_", " ")}
        about.pop("Adjustment", None)
        return self._of(
            labels,
            [compare(part, matrix.reshape(len(names), -1), effect) for part in self._parts],
            self._rules,
            adjust,
            _title=f"Contrasts of {self._outcome}",
            _factors=tuple(
                n for n in labels if n != CONTRAST and not (n == CATEGORY and self._categorical)
            ),
            _about=about | ({"Adjustment": adjust} if adjust else {}),
            _outcome=self._outcome,
            _kind=effect,
            _categorical=self._categorical,
        )

    def _effect(self, effect: str | None) -> str:
        if effect is None:
            return "ratio" if self._kind in ("ratio", "odds_ratio") else "difference"
        effect = choose("effect", str(effect).replace(" ", "_"), EFFECTS)
        if effect == "odds_ratio" and self._kind != "probability":
            raise DataError(
                "An odds ratio compares probabilities: those of a binomial, ordinal or nominal "
                "outcome, on the response scale. Use effect='ratio' or 'difference'."
            )
        if effect == "ratio" and self._kind == "link":
            raise DataError("A ratio compares means on the response scale. Use scale='response'.")
        return effect

    def _facts(self) -> dict[str, str]:
        return {**self._about, **super()._facts()}

    def _notes(self) -> list[str]:
        undefined = ["A standard error is NaN where one cluster alone determines the estimate."]
        return super()._notes() + undefined * bool(np.isnan(self._quantities.se).any())

    def _summary_table(self, level: float, exponentiate: bool) -> pd.DataFrame:
        table = super()._summary_table(level, exponentiate)
        untested = self._kind in ("probability", "mean", "link")  # No one asks if a mean is zero.
        return table.drop(columns=["z", "t", "p"], errors="ignore") if untested else table


def cell_names(keys: pd.DataFrame) -> tuple[str, ...]:
    """Labels such as "treat=active, visit=1" and "active - placebo | visit=1"."""
    names = []
    for row in keys.to_dict("records") or [{}]:
        contrast = row.pop(CONTRAST, None)
        cell = ", ".join(f"{name}={level_text(value)}" for name, value in row.items())
        names.append(" | ".join(filter(None, [contrast, cell])) or "overall")
    return tuple(names)


def _joined(keys: pd.DataFrame) -> pd.Index:
    return pd.Index([", ".join(map(level_text, row)) for row in keys.itertuples(index=False)])
