"""What a fit's record says of its treatment weights."""

from dataclasses import replace

from gee.results.labels import model_terms
from gee.results.wording import listed, name_of, phrase
from gee.weighting.propensity import Propensity
from gee.weighting.result import WeightedFit
from gee.weighting.treatment import TreatmentWeights

POPULATIONS = {"att": "the treated", "overlap": "the overlap of the arms", "ate": "everyone"}


def weighted_for_treatment(
    record: WeightedFit, weights: TreatmentWeights, warnings: list[str]
) -> WeightedFit:
    options = weights.options
    population = POPULATIONS[options.estimand]
    if (treated := weights.arms.treated) is not None:
        population += f" ({weights.arms.label(treated)})"
    if options.cumulative:
        timing = "at each visit"
    elif weights.decisions.once and record.specification.groups:
        timing = "once to each cluster"
    else:
        timing = "to each row"
    scheme = "cumulative weights" if options.cumulative else "weights"
    if options.numerator is not None:
        scheme = f"{scheme}, stabilised by ~ {options.numerator.rpartition('~')[2].strip()},"
    used = weights.uncapped[weights.in_use]
    span = f"from {min(used.min(), weights.cap):.3g} to {min(used.max(), weights.cap):.3g}"
    if options.truncate is not None:
        span += f", with {(used > weights.cap).sum():,} capped"
    confounders = model_terms(weights.formula)
    given = (" given ", listed(confounders)) if confounders else ()
    among = f", for the effect in {population}"
    how = ["estimated by logistic regression"]
    if options.cumulative:
        how.append("multiplied over visits")
    if options.numerator is not None:
        how.append("stabilised")
    if (used > weights.cap).any():
        how.append(f"capped at {weights.cap:.3g}")
    of_models = [each for assignment in weights.assignments for each in assignment.study.warnings]
    found = [*record.warnings, *of_models, *warnings]
    return replace(
        record,
        model=phrase(record.model, ", weighted for ", name_of(weights.arms.name), *given, among),
        warnings=tuple(dict.fromkeys(found)),
        about={**record.about, "Treatment weights": listed(how)},
        specification=replace(record.specification, options={"propensity": _as_read(weights)}),
        facts={
            **record.facts,
            "Treatment": f"{options.formula}, given {timing}; {scheme} {span}",
            "Effect in": population,
        },
        tilts=weights.population(),
        treatment=weights,
    )


def _as_read(weights: TreatmentWeights) -> Propensity:
    """The options, with one spelling for each formula."""
    terms, *above = (" + ".join(each.study.design.term_columns) for each in weights.assignments)
    formula = f"{weights.arms.name} ~ {terms}"
    return replace(weights.options, formula=formula, numerator=above[0] if above else None)
