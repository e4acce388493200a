"""What does not combine: any one name from each set of a row, with the words of the error."""

from functools import cache

from composition.calls import BY_VISIT, CATEGORIES, ESTIMATED, GROUPS, LEAVING, TRIALS

STRUCTURES = set(GROUPS["corr"])
WEIGHTS = {"unweighted", *GROUPS["weights"]}
SAMPLED = {"probability", *ESTIMATED}
SURVEY = {"strata", "crossed"}
COUNTS = {"poisson", "negative_binomial"}
AMOUNTS = {"gamma", "inverse_gaussian"}
BINARY = {"binomial", "probit"}

PAIRS = [
    (CATEGORIES, STRUCTURES - {"exchangeable", "odds ratios"}, "family takes corr=.*not defined"),
    (CATEGORIES, {"modelled"}, "dispersion has no meaning for .* categories"),
    (CATEGORIES, {"curve"}, "curve .* cannot fit categories"),
    ({"nominal"}, {"offset", "exposure"}, "offset has no meaning for nominal"),
    ({"odds ratios"}, {"gaussian", *COUNTS, *AMOUNTS}, "gee.OddsRatios is for family=.*and not"),
    ({"odds ratios"}, {"cbind"}, "gee.OddsRatios needs .* not a proportion or counts"),
    ({"odds ratios"}, {"modelled"}, "dispersion is not defined under gee.OddsRatios"),
    ({"odds ratios"}, {"firth"}, "`penalty` is not defined .* gee.OddsRatios"),
    ({"firth"}, {"gaussian", *AMOUNTS, *CATEGORIES}, "'firth' is for binary and count .* not the"),
    ({"firth"}, SAMPLED | SURVEY | LEAVING, "`penalty` is not defined with"),
    ({"cbind"}, BY_VISIT, r"With `dropout`.*cbind\(\)"),
    ({"decay"}, {"dropout", "by subject"}, "subject="),
    ({"periods"}, {"by subject"}, "carry each one's weight to the others"),
    ({"history"}, STRUCTURES - TRIALS, "weights for dose change within a cluster.*corr="),
    ({"history"}, TRIALS, "duplicate rows .* needs distinct times"),
    ({"history"}, {"crossed", "no groups"}, "cumulative=True needs `groups`.*gee.Crossed"),
    ({"crossed"}, STRUCTURES, "corr=.* is not defined with gee.Crossed"),
    ({"crossed"}, LEAVING, "`dropout` is not defined with gee.Crossed"),
    ({"no groups"}, STRUCTURES, "groups=None .* corr="),
    ({"no groups"}, LEAVING, "dropout.* needs `groups`"),
    ({"frequency"}, SURVEY, "Frequency weights are not defined with"),
    ({"unstated"}, {"modelled"}, "`dispersion`, it matters what the weights are"),
    ({"naive", "mbn", "floored"}, SAMPLED | LEAVING, "cov=.* sampling, treatment or dropout"),
    ({"fg", "mbn", "cov=df", "floored"}, SURVEY, "cov=.* no form for"),
    ({"jackknife", "bootstrap"}, {"crossed"}, "cov=.* no form for gee.Crossed"),
    (
        {"kcp"},
        WEIGHTS - {"unstated"} | {"strata", "firth", *LEAVING},
        "cov='kcp' .* without a `weight_kind`, in a fit with no `strata`, `dropout` or `penalty`",
    ),
    ({"absorbed"}, {"fg", "mbn", "floored"}, "cov=.* absorbed effects"),
    ({"absorbed"}, {"unstated"}, "Absorbed factors take `weights` only as inverse variances"),
    (
        {"absorbed"},
        {"odds ratios", "frequency", "modelled", "maee", "firth"}
        | (CATEGORIES | SAMPLED | SURVEY | LEAVING),
        "Absorbed factors are not defined with",
    ),
    ({"ml"}, {"kr"}, "Kenward and Roger's covariance needs REML"),
    ({"curve"}, {"offset", "exposure", "firth"}, r"nonlinear\(\) takes no `(offset|expos|penalty)"),
]
TRIPLES = [
    (CATEGORIES, {"kcw"}, {"independence", "exchangeable"}, "'kcw' is not defined for categ"),
    ({"naive"}, {"unstated"}, {"strata"}, "cov='naive' .* sampling, treatment or dropout"),
    ({"cbind"}, {"decay"}, {"geepack"}, "'geepack' correlates rows of counts"),
    ({"cbind"}, {"decay"}, {"absorbed"}, "Absorbed factors are not defined with binomial counts"),
    (CATEGORIES, STRUCTURES, {"maee"}, "'maee' corrects correlations.* categories"),
    (BINARY, {"odds ratios"}, {"geepack", "maee"}, "`convention` .* under gee.OddsRatios"),
]
# What a result cannot be asked, or a way that a fit cannot be written.
WITH_ABSORBED = ["alpha_estimates", "dispersion_estimates", "score_test", "score anova", "grid"]
ASKED = [
    ({*WITH_ABSORBED, "compare", "randomization_test", "draws"}, {"absorbed"}, "bsorbed"),
    ({"alpha_estimates"}, {"independence", "fixed"}, "has no parameters"),
    ({"alpha_estimates"}, CATEGORIES, STRUCTURES, "fitted once, before the model"),
    ({"dispersion_estimates"}, {"held", "odds ratios", *CATEGORIES}, "it was held fixed"),
    ({"working_correlation", "correlations", "whitened"}, CATEGORIES, "one number a row"),
    ({"working_correlation", "correlations"}, {"odds ratios"}, "one matrix for all clusters"),
    ({"correlations"}, {"nested"}, "does not follow visits"),
    ({"correlations"}, {"by arm"}, "has its own correlations"),
    ({"correlations"}, TRIALS, "correlates people, not visits"),
    ({"whitened"}, BY_VISIT, WEIGHTS - {"history"}, "with weights for each observation"),
    ({"anova", "score anova", "subgroups"}, {"curve"}, "a curve (has none|does not list)"),
    ({"score_test", "score anova"}, {"firth"}, "not defined with Firth"),
    ({"proportional_odds_test"}, {"gaussian", *GROUPS["family"]} - {"ordinal"}, "family='ordinal'"),
    ({"compare"}, {"modelled"} | SAMPLED | SURVEY | LEAVING, "QIC is not defined"),
    (
        {"randomization_test"},
        {"curve", "firth", "frequency", "mmrm"} | ESTIMATED | SURVEY | LEAVING,
        "randomization_test is not defined with",
    ),
    ({"randomization_test"}, {"nominal"}, "one for each category"),
    ({"on_dask"}, {"whitened", "correlations", "randomization_test"}, "needs data in memory"),
    (
        {"with_arrays"},
        {"offset", "exposure"},
        {"predict", "other table"},
        "took .* as an array",
    ),
    ({"on_dask"}, {"no groups"}, {"jackknife", "bootstrap"}, "^Resampling .* needs `groups`"),
    ({"on_dask"}, {"absorbed"} | ESTIMATED | SURVEY | LEAVING, "in memory|a Dask frame"),
]
# What a fit is called when it has no feature of a group.
DEFAULTS = {"family": "gaussian", "corr": "independence", "weights": "unweighted"}


def reasons(table, features):
    """The messages, any one of which must refuse these features."""
    named = set(features)
    named |= {name for group, name in DEFAULTS.items() if named.isdisjoint(GROUPS[group])}
    return [message for *sets, message in table if all(named & each for each in sets)]


@cache
def refusal(features):
    return "|".join(reasons(PAIRS + TRIPLES + ASKED, features))
