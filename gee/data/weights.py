"""What a fit's weights stand for."""

import numpy as np

from gee.base.errors import DataError, show
from gee.base.options import choose
from gee.correlation.independence import Independence
from gee.correlation.structure import Association
from gee.data.blocks import Block
from gee.data.sample import Sample, varies_in
from gee.data.study import Study
from gee.families.multinomial import Multinomial
from gee.families.scalar import Binomial

KINDS = ("precision", "probability", "frequency")
TRIALS = "trials"
WHOLE = 1e-6  # Single precision leaves this much of a fraction in trials times a proportion.
EQUAL = 1e-9


def read_weight_kind(kind: str | None, weights: object, strata: object = None) -> str | None:
    if kind is None:
        return None if weights is None or strata is None else "probability"
    if weights is None:
        raise DataError("`weight_kind` says what `weights` are. Pass those too, or leave it out.")
    return choose("weight_kind", kind, KINDS)


def settle_weight_kind(study: Study, structure: Association) -> str | None:
    """The stated kind, or `TRIALS`, or None where all kinds give the same estimates."""
    name = study.selection.recipe.weights
    stated = study.selection.recipe.weight_kind
    if name is None or stated == "frequency":
        return stated
    if stated in (None, "precision") and _are_trials(study):
        return TRIALS
    if stated is None and study.dispersion:
        raise DataError(
            "With a formula as `dispersion`, it matters what the weights are. Pass "
            "weight_kind='precision' for inverse variances, 'probability' for sampling and "
            "treatment weights, or 'frequency' for counts of identical clusters."
        )
    if stated is None and _may_be_counts(study):
        raise DataError(
            f"The weights {name} are whole numbers on independent rows of a categorical outcome, "
            "so the standard errors depend on what they are. For a table of counts, pass "
            "weight_kind='frequency'. For sampling weights, pass weight_kind='probability'."
        )
    if stated == "precision" or isinstance(structure, Independence):
        return stated
    varying = study.selection.samples.total(lambda s: varies_in(s, s.table[name], EQUAL))
    if not varying:
        return stated
    where = f"The weights change within a cluster, such as {show(varying[0])}"
    if stated is not None:
        raise DataError(
            f"{where}, and corr={structure.name!r} would carry each row's weight to the others, "
            f"which biases the estimates. With weight_kind={stated!r}, use corr='independence'."
        )
    raise DataError(
        f"{where}, so under corr={structure.name!r} it matters what they are. For inverse "
        "variances, pass weight_kind='precision'. Sampling and treatment weights need "
        "corr='independence', with weight_kind='probability'. For trials, use cbind()."
    )


def _may_be_counts(study: Study) -> bool:
    """Whether the data look like a contingency table, with a count for each row."""
    recipe = study.selection.recipe
    is_categorical = isinstance(study.outcome.family, Binomial | Multinomial)
    if recipe.groups or not is_categorical or recipe.formula.has_trials:
        return False

    def count(sample: Sample) -> tuple[int, int]:
        weights = sample.table[str(recipe.weights)] if sample.size else np.empty(0)
        return int(np.sum(weights > 1)), int(np.count_nonzero(weights % 1))

    several, broken = study.selection.samples.total(count)
    if not several or broken:
        return False
    return not study.blocks.total(lambda block: np.count_nonzero(block.y % 1))


def _are_trials(study: Study) -> bool:
    """Whether the outcome is proportions, not all 0 or 1, of a whole number of trials."""
    if not isinstance(study.outcome.family, Binomial) or study.design.formula.has_trials:
        return False

    def count(block: Block) -> tuple[int, int]:
        assert block.root_weight is not None
        seen = block.observed()
        trials = block.root_weight[seen] ** 2
        y = block.y[seen]
        counts = np.array([trials, trials * y])
        broken = np.abs(counts - counts.round()) > WHOLE * trials
        return int(np.sum((y > 0) & (y < 1))), int(broken.sum())

    between, broken = study.blocks.total(count)
    return between > 0 and not broken
