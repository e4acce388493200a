"""What stands under a table: sentences that are fit for a methods section."""

from collections.abc import Mapping, Sequence

from gee.correlation.odds_ratios import OddsRatios
from gee.data.recipe import array_name
from gee.data.weights import TRIALS
from gee.families.multinomial import Multinomial, Ordinal
from gee.inference.response import Response
from gee.report.estimates import Presented
from gee.results.labels import event_label, expression_label, model_terms, outcome_name
from gee.results.nulls import tests_text
from gee.results.record import Record
from gee.results.specification import Specification
from gee.results.wording import Wording, in_sentence, joined, level_of, listed, name_of, phrase
from gee.sandwich.estimators import description_of

_MODELS = {
    ("gaussian", "identity"): "linear",
    ("binomial", "logit"): "logistic",
    ("ordinal", "logit"): "proportional-odds",
    ("nominal", "logit"): "multinomial logistic",
}
_IN_PRINT = {
    "ar1": "AR(1)",
    "car1": "continuous-time AR(1)",
    "toeplitz": "Toeplitz",
    "gaussian": "Gaussian",
    "inverse_gaussian": "inverse Gaussian",
    "poisson": "Poisson",
    "tweedie": "Tweedie",
    "cloglog": "complementary log-log",
}
_STANDARD_ERRORS = {
    "df": "sandwich standard errors with the factor K/(K - p)",
    "kcw": "Kauermann-Carroll sandwich standard errors, allowing for the estimated working "
    "covariance,",
    "kcp": "Kauermann-Carroll sandwich standard errors for probability weights",
    "floored": "Kauermann-Carroll sandwich standard errors, no smaller than the model-based ones,",
}
_OPENINGS = {  # They make a sentence of a fact in the summary.
    "Steps": "There are steps ",
    "Strata": "Standard errors allow for a design of ",
    "Treatment weights": "Treatment weights were ",
}
_ADJUSTED = {
    "holm": "P-values are adjusted for {} by Holm's method, and intervals by Bonferroni's.",
    "bonferroni": "P-values and intervals are adjusted for {} by Bonferroni's method.",
    "max-t": "P-values and intervals are adjusted for {} by the max-t method.",
    "fdr": "P-values are adjusted for {} by Benjamini and Hochberg's method for the false "
    "discovery rate, and intervals by Benjamini and Yekutieli's for the false coverage rate.",
}


def footnotes(record: Record, shown: Presented, wording: Wording, sizes: bool = True) -> list[str]:
    """All the notes for one result. `sizes` is False where the table has rows for them."""
    own = {row.position for row in shown.rows}
    slopes = [places for term, places in record.terms.items() if term != "Intercept"]
    hides_terms = any(at not in own for places in slopes for at in places)
    lists_terms = hides_terms or not record.terms
    size = size_text(record, wording) if sizes else ""
    notes = [*method_notes(record, lists_terms, size), tests_note(record, shown)]
    return [wording.say(note) for note in (*notes, *warning_notes(record)) if note]


def method_notes(
    record: Record, lists_terms: bool = True, size: str = "", inference: str = ""
) -> list[str]:
    """What the estimates are, and the model and covariance that they come from."""
    if record.origin:
        return list(record.origin)
    model = model_text(record, lists_terms, size)
    inference = inference or inference_text(record)
    facts = [
        phrase(_OPENINGS.get(name, f"{name}: "), fact, ".") for name, fact in record.about.items()
    ]
    if statement := record.statement():
        return [statement, phrase(model, f"; inference uses {inference}."), *facts]
    return [phrase(model, "."), f"Inference uses {inference}.", *facts]


def model_text(record: Record, lists_terms: bool = True, size: str = "") -> str:
    """A sentence without its full stop. The model is last, as features add their clauses to it."""
    model = record.model or record.title
    response = record.response
    if response is None:
        return phrase(f"Estimates for {size} are from " if size else "Estimates are from ", model)
    formula = response.design.formula
    terms = model_terms(formula) if lists_terms and not formula.curve else []
    on_terms = phrase(" on ", listed(terms)) if terms else ""
    in_sample = f" in {size}" if size else ""
    by = ", by " if terms or size else " by "
    return phrase(_modelled(response), " was modelled", on_terms, in_sample, by, model)


def inference_text(record: Record) -> str:
    covariance = record.quantities.covariance
    name = covariance.method.name
    errors = _STANDARD_ERRORS.get(name, f"{description_of(covariance.method)} standard errors")
    dof = record.quantities.df_label
    if dof == errors.replace("standard errors", "df"):  # Kenward and Roger's, say.
        dof = "df"
    return f"{errors} and {dof}"


def size_text(record: Record, wording: Wording) -> str:
    """Such as "111 subjects (444 observations)"."""
    counts = record.counts
    if not counts:
        return ""
    sizes = [
        f"{counts[key]:,} {in_sentence(name)}"
        for key, name in record.groups.count_names(wording).items()
        if key in counts
    ]
    return "{} ({})".format(*sizes) if len(sizes) == 2 else "".join(sizes)


def tests_note(record: Record, shown: Presented) -> str:
    """What the p-values that a table shows test, and any adjustment."""
    labels = {row.position: row.label for row in shown.rows if row.position is not None}
    sentences = []
    if shown.tested:
        sentences.append(tests_text(record, shown.exponentiated, shown.measure, labels))
    if adjust := record.quantities.adjust:
        count = int(shown.tidy["p_value"].count())
        comparisons = "1 comparison" if count == 1 else f"{count:,} comparisons"
        sentences.append(_ADJUSTED[adjust].format(comparisons))
    return " ".join(filter(None, sentences))


def warning_notes(record: Record) -> list[str]:
    return [f"Warning: {warning}" for warning in record.all_warnings]


def attributed(notes: Mapping[str, Sequence[str]]) -> list[str]:
    """Several results' notes, each once: those that hold for all, then the rest after names."""
    owners: dict[str, list[str]] = {}
    for name, own in notes.items():
        for note in dict.fromkeys(own):
            owners.setdefault(note, []).append(name)
    by_owners: dict[tuple[str, ...], list[str]] = {}
    for note, names in owners.items():
        by_owners.setdefault(tuple(names), []).append(note)
    shared = by_owners.pop(tuple(notes), [])
    others = [phrase(listed(names), ": ", joined(" ", own)) for names, own in by_owners.items()]
    return [*shared, *others]


def gee_text(specification: Specification) -> str:
    """Such as "a logistic GEE with an exchangeable working correlation"."""
    assert specification.family and specification.link and specification.corr
    family = specification.family.name
    link = specification.link.name
    corr = specification.corr
    parts = [] if (family, link) in _MODELS else [one(f"{in_print(link)} link")]
    if specification.curve:
        parts = [phrase("the mean ", specification.curve)]
    if specification.groups:
        held = "" if corr.alpha is None or corr.name == "fixed" else " that is held fixed"
        if isinstance(corr, OddsRatios):
            parts.append(one(f"{corr.structure} association by odds ratios{held}"))
        else:
            parts.append(one(f"{in_print(corr.published_name)} working correlation{held}"))
    if specification.penalty:
        parts.append(f"{specification.penalty}'s penalty")
    if isinstance(specification.dispersion, str):
        terms = specification.dispersion.partition("~")[2].strip()
        parts.append(f"a log-linear dispersion in {terms}")
    kind = _MODELS.get((family, link), in_print(family))
    if specification.curve:
        kind = f"non-linear {in_print(family)}"
    model = one(f"{kind} {'GEE' if specification.groups else 'regression'}")
    return phrase(model_with(model, parts, specification), _sampling(specification))


def _sampling(specification: Specification) -> str:
    if specification.strata:
        return phrase(", in a sample stratified by ", name_of(specification.strata))
    if specification.crossed:
        first, second = map(name_of, specification.groups)
        return phrase(", clustered by ", first, " and by ", second)
    return ""


def model_with(model: str, parts: Sequence[str], specification: Specification) -> str:
    """A model with these parts, and then with any offsets and weights."""
    parts = [*parts, *_offsets(specification)]
    return phrase(model, phrase(" with ", listed(parts)) if parts else "", _weights(specification))


def _offsets(specification: Specification) -> list[str]:
    """`offsets` holds those of the formula and those of the arguments."""
    parts: list[str] = []
    for role in ("offset", "exposure"):
        if name := getattr(specification, role):
            is_array = name == array_name(role)
            parts.append(one(role) if is_array else phrase(name_of(name), f" as the {role}"))
    if not parts:
        return [phrase("the offset ", name_of(each)) for each in specification.offsets]
    if len(specification.offsets) > len(parts):
        parts.append("a further offset")
    return parts


def _weights(specification: Specification) -> str:
    if not specification.weights:
        return ""
    if specification.weights == array_name("weights"):
        return ", with weights"
    name = name_of(specification.weights)
    if specification.weight_kind == TRIALS:
        return phrase(", with ", name, " as the number of trials")
    kind = f" as {specification.weight_kind} weights" if specification.weight_kind else ""
    return phrase(", with ", name, kind) if kind else phrase(", weighted by ", name)


def _modelled(response: Response) -> str:
    """The subject of the sentence, which names any event or transform."""
    outcome = response.outcome
    formula = response.design.formula
    first = formula.outcome[0]
    name = outcome_name(response)
    if isinstance(outcome.family, Multinomial):
        levels = [level_of(outcome.text, level) for level in response.mean.categories]
        if isinstance(outcome.family, Ordinal):
            return phrase("The chance of a higher ", name, " (", joined(" < ", levels), ")")
        return phrase("The chance of each ", name, " against ", levels[0])
    if formula.has_trials:
        failures = expression_label(formula, formula.outcome[1])
        return phrase("The proportion of ", name, " (against ", failures, ")")
    if first.condition:
        return phrase("The probability that ", name_of(first.condition, first.columns))
    if outcome.event_value is not None:
        event = level_of(outcome.text, outcome.event_value)
        return phrase("The probability that ", name, " = ", event)
    if outcome.levels is not None:
        return phrase("The probability that ", event_label(response) or outcome.event)
    return phrase("The proportion " if outcome.event else "The outcome ", name)


def in_print(name: str) -> str:
    return _IN_PRINT.get(name, name.replace("_", " "))


def one(noun: str) -> str:
    return f"{'an' if noun[0].lower() in 'aeiou' else 'a'} {noun}"
