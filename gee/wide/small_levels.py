"""The verdict on a term with many small levels, whose bias only a bar corrects."""

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.data.blocks import Block
from gee.families.multinomial import Multinomial
from gee.families.scalar import Binomial
from gee.marginal.model import Model
from gee.results.formula_fit import MarginalFit
from gee.wide.bias import UNBIASED_LINKS

MIN_NOISY_LEVELS = 20
WORTH_A_WARNING = 0.25  # A bias of so many standard errors.
MAX_BIAS = 0.5  # With more, a 95% interval covers less than 92%.
SMALL_SAMPLE = 50  # Over the rows: the further bias that a small sample's wide intervals bear.


def verdict(
    name: str, levels: int, rows: int, sizes: Array, shares: Array, may_absorb: bool, insists: bool
) -> list[str]:
    """Refuse, or warn of, biases of these `sizes` in standard errors and `shares` of estimates.

    Where no bar can correct it, a user who `insists` gets the fit: a weak effect has little bias.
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
    if not insists:
        raise DataError(f"{found} To look at this fit all the same, name a `cov`, such as 'kc'.")
    return [found]


def judge_roughly(record: MarginalFit, model: Model, insists: bool) -> list[str]:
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
    (rows,) = solution.equation.blocks.total(_total_weight)
    share = len(levels) * max(design_effect / rows, 1 / max(rows, solution.n_obs))
    with np.errstate(divide="ignore", invalid="ignore"):
        sizes = share * np.abs(record.quantities.values / record.quantities.se)[others]
    name = design.formula.factors[text].columns[0]
    shares = np.full(len(sizes), share)
    return verdict(
        name, len(levels), solution.n_obs, sizes, shares, may_absorb=False, insists=insists
    )


def _total_weight(block: Block) -> tuple[float]:
    scale = block.scale()
    return (float(np.sum(block.observed() * (1 if scale is None else scale**2))),)
