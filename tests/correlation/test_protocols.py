"""A family, a link and a structure written as a user would, with public names only."""

import pickle

import numpy as np
from numpy.testing import assert_allclose
from panels import panel

import gee


class Counts(gee.Family):
    name, default_link, bounds = "counts", "log", (0, np.inf)

    def variance(self, mu):
        return mu


class Logarithm(gee.Link):
    name, limits = "logarithm", (0, np.inf)

    def link(self, mu):
        return np.log(mu)

    def inverse(self, eta):
        return np.exp(eta)

    def derivative(self, eta, mu):
        return mu


class Decaying(gee.Correlation):
    name = "decaying"

    def matrix(self, alpha, first, second):
        return alpha[0] ** np.abs(first - second)

    def pair_sums(self, values, layout):
        return (values[1:] * values[:-1] * (layout.gaps == 1)).sum(axis=0, keepdims=True)


class Flat(gee.Correlation):
    axis = None

    def matrix(self, alpha, first, second):
        return alpha[0]

    def pair_sums(self, values, layout):
        return (values.sum(axis=0) ** 2 - (values**2).sum(axis=0))[None] / 2


def test_own_classes_match_the_built_in_ones():
    data = panel(family="poisson")
    for own, named in [(Decaying(), "ar1"), (Flat(), "exchangeable")]:
        options = {"groups": "id", "time": "t", "weights": "w", "weight_kind": "precision"}
        ours = gee.fit("y ~ arm + x", data, family=Counts(), link=Logarithm(), corr=own, **options)
        theirs = gee.fit("y ~ arm + x", data, family="poisson", corr=named, **options)
        ours = pickle.loads(pickle.dumps(ours))
        for ask in (
            lambda result: result.tidy(),
            lambda result: result.means("arm").tidy(),
            lambda result: result.alpha_estimates().tidy()[["estimate", "std_error"]],
            lambda result: result.anova("score"),
        ):
            assert_allclose(*(ask(r).select_dtypes(float) for r in (ours, theirs)), rtol=1e-6)
        assert "counts, logarithm link" in str(ours)


def test_qic_differences_need_only_the_variance():
    data, changes = panel(family="negative_binomial"), []
    for family in (Counts(), "poisson"):
        fits = [gee.fit(f, data, groups="id", family=family) for f in ("y ~ 1", "y ~ x")]
        changes.append(gee.compare(fits)["qic"].diff()[1])
    assert_allclose(*changes, rtol=1e-7)
