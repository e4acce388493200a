"""Marginal means, slopes and contrasts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from gee.base.errors import DataError, listing
from gee.base.options import choose
from gee.imputation.rubin import Rubin
from gee.inference.contrasts import EFFECTS, check_count, compare, contrast_weights, level_text
from gee.inference.multiplicity import ADJUSTMENTS
from gee.inference.quantities import Quantities
from gee.report.estimates import Measure, Presented, Row
from gee.results.estimates import Estimates
from gee.results.labels import ODDS_RATIO, Wording, distinct
from gee.results.plots import plot_means

CONTRAST, CATEGORY = "contrast", "category"
_MEASURES = {
    "probability": Measure("Probability", null=None),
    "mean": Measure("Mean", null=None),
    "link": Measure("Linear predictor", null=None),
    "slope": Measure("Slope"),
    "difference": Measure("Difference"),
    "ratio": Measure("Ratio", null=1.0),
    "odds_ratio": ODDS_RATIO,
}
_ADJUSTED = {
    "holm": "Holm p-values, with Bonferroni intervals",
    "bonferroni": "Bonferroni p-values and intervals",
    "max-t": "max-t p-values and intervals",
}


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
    _source: str  # The model, as a footnote names it.
    _time: str | None
    _counts: Mapping[str, int]  # The fit's rows and clusters.
    _on_log_scale: bool  # Whether exponentiating could mean anything.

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
        method: Any = None,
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
                By default pairwise, unless `reference` is given.
            effect: `"difference"`, `"ratio"` or `"odds_ratio"`. By default a difference, except
                that ratios are compared by their ratio.
            adjust: `"holm"`, `"bonferroni"` or `"max-t"`, over all rows of the table.
            reference: The reference level; by default the first.
            over: The variable or variables to compare, if not the factor.
        """
        effect = self._effect(effect)
        if method is None:
            method = "pairwise" if reference is None else "reference"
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
        compared = " by ".join(filter(None, [self._about.get("Compares"), ", ".join(over)]))
        about = {**self._about, "Compares": compared, "Effect": effect.replace("_", " ")}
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
            _source=self._source,
            _time=self._time,
            _counts=self._counts,
            _on_log_scale=self._on_log_scale,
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

    def _check_exponentiable(self) -> None:
        super()._check_exponentiable()
        if not self._on_log_scale:
            raise DataError(
                "Exponentiating a difference or slope on the response scale gives no ratio. Use "
                "contrast(effect='ratio') or 'odds_ratio', or scale='link'."
            )

    def _glance(self) -> dict[str, Any]:
        return dict(self._counts)

    def _facts(self) -> dict[str, str]:
        return {**self._about, **super()._facts()}

    def _notes(self) -> list[str]:
        undefined = [
            "A standard error is NaN where the clusters show no variation in the estimate."
        ]
        return super()._notes() + undefined * bool(np.isnan(self._quantities.se).any())

    def _summary_table(self, level: float, exponentiate: bool) -> pd.DataFrame:
        table = super()._summary_table(level, exponentiate)
        return table if self._tested else table.drop(columns=["z", "t", "p"], errors="ignore")

    @property
    def _tested(self) -> bool:
        """No one asks if a mean is zero."""
        return _MEASURES[self._kind].null is not None

    @property
    def _outcome_name(self) -> str:
        return self._outcome.removeprefix("the slope of " * (self._kind == "slope"))

    def _presented(self, level: float, exponentiate: bool, wording: Wording) -> Presented:
        measure = _MEASURES[self._kind]
        if exponentiate:
            measure = Measure(f"exp({measure.name.lower()})", null=1.0 if self._tested else None)
        columns = [
            [
                wording.contrast(each) if name == CONTRAST else wording.level(name, each)
                for each in of
            ]
            for name, of in self._keys.items()
        ]
        trails = list(zip(*columns, strict=True)) or [("Overall",)]
        rows = distinct([Row(trail, at) for at, trail in enumerate(trails)])
        factors = tuple(wording.name("Contrast" if n == CONTRAST else n) for n in self._keys)
        tidy = self.tidy(level, exponentiate)
        return Presented(tidy, rows, measure, level, factors or ("",), self._tested)

    def _model_text(self) -> str:
        return self._source

    def _method(self) -> str:
        about = {name: fact for name, fact in self._about.items() if name != "Effect"}
        if adjust := self._quantities.adjust:
            about["Adjustment"] = _ADJUSTED[adjust]
        return " ".join([*(f"{name}: {fact}." for name, fact in about.items()), super()._method()])

    def _plots(self) -> dict[str, Callable[..., Any]]:
        trajectories = {"trajectories": plot_means}
        if self._tested or not self._time_factor():
            return super()._plots() | trajectories
        return trajectories | super()._plots()

    def _time_factor(self) -> str | None:
        """The fit's `time` if the estimates vary over it, or else a number with several values."""
        counts = {name: len(set(values)) for name, values in self._keys.items()}
        if counts.get(self._time or "", 0) > 1:
            return self._time
        numeric = [
            name
            for name, values in self._keys.items()
            if counts[name] > 2 and values.dtype.kind in "iufmM" and name != CATEGORY
        ]
        return max(numeric, key=counts.__getitem__, default=None)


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
