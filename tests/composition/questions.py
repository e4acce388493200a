"""What a fit can be asked. Each answer is a table, labelled so that equivalent fits compare."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gee
from composition.calls import CURVE_TERMS
from composition.refusals import refusal

NUMBERS = ["estimate", "std_error", "df"]


def require_same(expected, found, what):
    """`found` may have more rows, such as those of dummies or of copied clusters."""
    values = np.asarray(expected, float)
    assert np.isfinite(values).any() or not values.size, what
    same = np.asarray(found.reindex(expected.index), float)
    np.testing.assert_allclose(same, values, rtol=1e-5, atol=1e-7, err_msg=what)


def terms_of(result, call):
    names = result.params["term"].values.tolist()
    return pd.Index([CURVE_TERMS.get(name, name) for name in names])


def units(terms, call):
    """What takes each coefficient back to the study's own units of x."""
    return np.where(terms.str.contains(r"(?:^|:)x$"), call.unit, 1.0)


def term(result, call, name):
    """The result's own name for a term, which is that of the last category if it has several."""
    return result.params["term"].values[terms_of(result, call).str.endswith(name)][-1]


def numbers(estimates, columns=NUMBERS):
    return estimates.tidy().set_index("term")[columns]


def coefficients(result, call):
    table = result.tidy().set_index("term").set_axis(terms_of(result, call))
    scaled = ["estimate", "std_error", "conf_low", "conf_high"]
    table[scaled] = table[scaled].mul(units(table.index, call), axis=0)
    return table


def by_term(array, result, call):
    """A square array over the terms, as one column."""
    terms = terms_of(result, call)
    return pd.DataFrame(np.asarray(array), terms, terms).stack()


def by_cluster(array, result, call, power=1):
    """Values over clusters and terms, under the study's own ids."""
    table = array.to_pandas() if isinstance(array, xr.DataArray) else array.compute()
    if table.ndim == 2:
        terms = terms_of(result, call)
        table = table.set_axis(terms, axis=1) * units(terms, call) ** power
    if call.has("no groups"):
        table.index = in_memory(call.data).index[table.index]
    table.index = [str(call.ids.get(each, each)) for each in table.index]
    return table.stack() if table.ndim == 2 else table


def influence(result, call):
    found = result.influence()
    if not isinstance(found, xr.Dataset):
        found = found.compute().rename_axis("cluster")
        dfbeta = xr.DataArray(found.iloc[:, 2:])
        found = {name: xr.DataArray(found[name]) for name in found.columns[:2]} | {"dfbeta": dfbeta}
    return pd.concat(
        {
            name: by_cluster(found[name], result, call).pipe(flat)
            for name in ("dfbeta", "leverage", "cooks_distance")
        }
    )


def flat(table):
    return table.set_axis(table.index.map(str))


def joint(test):
    return pd.Series({"statistic": test.statistic, "p": test.p_value})


def in_memory(rows):
    return rows.compute() if hasattr(rows, "compute") else rows


def new_rows(call):
    """Some rows of the study, in the units of this call."""
    data = in_memory(call.data)
    return data[data.index < 12].sort_index().drop(columns=["y", "trials", "copies"])


def combined(result, call):
    effect = result.means("arm").contrast()
    both = gee.combine({"effect": effect, "level": result.means(over="old")})
    return both.cov.to_pandas().stack()


def by_visit(result, call):
    means = result.means("arm", **visit(call))
    table = gee.table(means, means.contrast()).tidy()
    return table.select_dtypes("number").astype(float)


def visit(call):
    """Means are set at each visit, which `by` does only for a fit that has a time."""
    return {"by": "t"} if call.options.get("time") else {"at": {"t": [1, 2, 3, 4]}}


def slopes(result, call):
    found = result.slopes("x", over="arm", population="t > 1", weights="t", covariates="fixed")
    return numbers(found) * [call.unit, call.unit, 1]


def subgroups(result, call):
    table = result.subgroups("arm", by="old").tidy()
    return table.select_dtypes("number").astype(float)


def randomization(result, call):
    test = result.randomization_test("leaflet", null=0.1, permutations=99, seed=1)
    # Without groups, the allocations that are drawn follow the order of the rows.
    return pd.Series({"p": test.estimate if call.has("no groups") else test.p_value})


def means_of_draws(result, call):
    """At draws that all equal the estimate, the means are the estimated ones."""
    draws = result.draws(n=2, chains=1, seed=0)
    draws["params"][:] = result.params.values
    return result.means("arm", covariates="fixed", draws=draws)["params"][0, 0].to_pandas()


QUESTIONS = {
    "tidy": coefficients,
    "cov": lambda r, c: by_term(r.cov / np.outer(r.se, r.se), r, c),
    "glance": lambda r, c: r.glance().filter(["n_obs", "n_groups", "dispersion"]).iloc[0],
    "wald_test": lambda r, c: joint(r.wald_test([term(r, c, "x"), term(r, c, "leaflet")])),
    "score_test": lambda r, c: joint(r.score_test([term(r, c, "x"), term(r, c, "leaflet")])),
    "proportional_odds_test": lambda r, c: joint(r.proportional_odds_test()),
    "anova": lambda r, c: r.anova().set_index("term")[["statistic", "p_value"]],
    "score anova": lambda r, c: r.anova(test="score").set_index("term")["p_value"],
    "randomization_test": randomization,
    "draws": means_of_draws,
    "alpha": lambda r, c: pd.Series(np.ravel(r.alpha)),
    "alpha_estimates": lambda r, c: numbers(r.alpha_estimates()),
    "dispersion_estimates": lambda r, c: numbers(r.dispersion_estimates()),
    "working_correlation": lambda r, c: r.working_correlation.to_series(),
    "correlations": lambda r, c: r.correlations()["observed"].to_series(),
    "scores": lambda r, c: by_cluster(r.scores, r, c, power=-1),
    "influence": influence,
    "fitted": lambda r, c: in_memory(r.fitted),
    "residuals": lambda r, c: in_memory(r.residuals("pearson")),
    "whitened": lambda r, c: in_memory(r.residuals("whitened")),
    "augment": lambda r, c: in_memory(r.augment()).filter(regex="^(fitted|resid|pearson)"),
    "predict": lambda r, c: r.predict(new_rows(c))[NUMBERS[:2]].reset_index(drop=True),
    "means": lambda r, c: numbers(r.means("arm", **visit(c))),
    "contrast": lambda r, c: numbers(r.means("arm", by="old").contrast(effect="ratio")),
    "over": lambda r, c: numbers(r.means(over="leaflet")),
    "population": lambda r, c: numbers(r.means("arm", population="x > 0", weights="t")),
    "other table": lambda r, c: numbers(r.means("arm", population=new_rows(c), weights="days")),
    "grid": lambda r, c: numbers(r.means("arm", average="grid")),
    "slopes": slopes,
    "subgroups": subgroups,
    "table": by_visit,
    "combine": combined,
    "compare": lambda r, c: gee.compare([r]).filter(["qic", "qicu", "cic"]),
    "pool": lambda r, c: numbers(gee.pool([r, r]).means("arm").contrast()),
}


def check_refusals(call, result, features):
    for question, ask in QUESTIONS.items():
        if message := refusal(features | {question}):
            with pytest.raises(gee.DataError, match=message):
                ask(result, call)
