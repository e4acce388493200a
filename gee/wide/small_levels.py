"""The incidental-parameter bias from a term with many small levels, which absorbing corrects."""

from dataclasses import replace

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError, GEEError
from gee.correlation.independence import Independence
from gee.data.blocks import Block
from gee.data.selection import Selection
from gee.families.multinomial import Multinomial
from gee.families.scalar import Binomial
from gee.formula.adapter import Term
from gee.marginal.model import Model
from gee.results.formula_fit import MarginalFit
from gee.wide.bias import UNBIASED_LINKS, Bias
from gee.wide.factors import Factor
from gee.wide.solution import AbsorbedSolution
from gee.wide.solving import solve_absorbing
from gee.wide.terms import study_without, widest_factor

MIN_NOISY_LEVELS = 20
WORTH_A_WARNING = 0.25  # A bias of so many standard errors.
MAX_BIAS = 0.5  # With more, a 95% interval covers less than 92%.
SMALL_SAMPLE = 50  # Over the rows: the further bias that a small sample's wide intervals bear.
FEW_LEVELS = 0.1  # Times the root of the rows. Their bias is not worth a look.


def judge_small_levels(
    model: Model,
    selection: Selection,
    solved: AbsorbedSolution | None = None,
    weights: Array | None = None,
    may_absorb: bool = True,
    cov_named: bool = False,
) -> list[str]:
    """Refuse, or warn of, the bias from a term with many small levels.

    It is measured under independence, as `solved` may be, so every kind of fit has one verdict.
    Probability `weights` over the rows add to the levels' noise, by Kish's design effect.
    """
    found = noisy_factor(model, selection)
    if found is None:
        return []
    term, factor = found
    if solved is None or not isinstance(model.structure, Independence):
        model = replace(model, structure=Independence(), start=None, progress=False)
        study = study_without(term, model, selection)
        try:
            solved = AbsorbedSolution(solve_absorbing(model, study, [factor]))
        except GEEError:  # Nothing is known of the bias, and absorbing is no remedy.
            return []
    with np.errstate(all="ignore"):
        bias = Bias.of(solved.hat, solved.dispersion)
        assert bias is not None
        inflation = 1.0 if weights is None else _design_effect(weights, factor)
        value = bias.value() * inflation
        sizes = solved.each_in_errors(value) / np.sqrt(inflation)
        shares = np.abs(solved.basis @ value / (solved.basis @ solved.estimate))
    return _verdict(
        factor.name, factor.size, len(factor.codes), sizes, shares, may_absorb, cov_named
    )


def noisy_factor(model: Model, selection: Selection) -> tuple[Term, Factor] | None:
    """The term, if any, whose levels may be small enough to bias the others."""
    if model.link.name in UNBIASED_LINKS:
        return None
    (sample,) = selection.samples.items
    least = max(MIN_NOISY_LEVELS, int(FEW_LEVELS * sample.size**0.5))
    return widest_factor(selection.recipe.formula, sample, least)


def judge_roughly(record: MarginalFit, model: Model, cov_named: bool) -> list[str]:
    """For a categorical outcome whose factor cannot be absorbed to measure the bias.

    With n independent rows a level, a log odds ratio is too large by about 1/n of its estimate.
    """
    if not isinstance(model.family, Binomial | Multinomial) or model.link.name in UNBIASED_LINKS:
        return []
    design = record.study.design
    factors = [term[0] for term in design.structure if len(term) == 1]
    widths = {text: len(design.term_columns[text]) for text in factors}
    text = max(widths, key=widths.__getitem__, default=None)
    if text is None or (levels := design.codings[text].levels) is None:
        return []
    if widths[text] + 1 < MIN_NOISY_LEVELS:
        return []
    unrelated = [":".join(term) for term in design.structure if term and text not in term]
    others = [at for term in unrelated for at in record.terms[term]]
    if not others:
        return []
    solution = record.solution
    # What correlation and unequal weights add to the noise, on average over the parameters.
    design_effect = np.vdot(solution.sandwich, solution.information) / len(solution.estimate)
    rows = solution.equation.blocks.total(_total_weight)
    share = len(levels) * max(design_effect / rows, 1 / max(rows, solution.n_obs))
    with np.errstate(divide="ignore", invalid="ignore"):
        sizes = share * np.abs(record.quantities.values / record.quantities.se)[others]
    name = design.formula.factors[text].columns[0]
    shares = np.full(len(sizes), share)
    return _verdict(
        name, len(levels), solution.n_obs, sizes, shares, may_absorb=False, cov_named=cov_named
    )


def _total_weight(block: Block) -> float:
    scale = block.scale()
    return float(np.sum(block.observed() * (1 if scale is None else scale**2)))


def _verdict(
    name: str,
    levels: int,
    rows: int,
    sizes: Array,
    shares: Array,
    may_absorb: bool,
    cov_named: bool,
) -> list[str]:
    """Refuse, or warn of, biases of these `sizes` in standard errors and `shares` of estimates.

    Where the term cannot be absorbed, naming a `cov` gets the fit: a weak effect has little bias.
    """
    sizes = np.nan_to_num(sizes)
    worst = np.argmax(sizes)
    if sizes[worst] < WORTH_A_WARNING:
        return []
    found = (
        f"Estimating {levels:,} effects of {name} from few rows each biases the other "
        f"coefficients, by about {shares[worst]:.0%} of an estimate, which is {sizes[worst]:.1f} "
        "standard errors."
    )
    if may_absorb:
        found += f" To correct that, absorb it: 'y ~ x | {name}'. Or merge levels."
    else:
        found += (
            f" Absorbing it, as in 'y ~ x | {name}', corrects that, but not in this kind of fit. "
            f"Merge levels, leave out {name} and make it the cluster, or, for an outcome that "
            "allows it, use the identity or log link, which have no such bias."
        )
    if sizes[worst] <= MAX_BIAS + SMALL_SAMPLE / rows:
        return [found]
    if may_absorb:
        raise DataError(found)
    if not cov_named:
        raise DataError(f"{found} To look at this fit all the same, name a `cov`, such as 'kc'.")
    return [found]


def _design_effect(weights: Array, factor: Factor) -> float:
    """How many times the weights multiply the variance of a level's effect, on average."""
    sizes, totals, squares = (np.bincount(factor.codes, weights**power) for power in range(3))
    used = totals > 0
    return float(np.average((sizes * squares)[used] / totals[used] ** 2, weights=totals[used]))
