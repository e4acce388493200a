"""Seeded observational studies, and the stacked equations of their weighted fits."""

import formulaic
import numpy as np
import pandas as pd
from dense import stacked_influence, sums_by
from scipy import special


def treated_once(seed=0, subjects=120, visits=3, arms=2):
    """Columns id, t, age, sex, s, a, x and y, in shuffled rows of unequal clusters."""
    rng = np.random.default_rng(seed)
    age = rng.normal(size=subjects)
    sex = rng.integers(2, size=subjects)
    utilities = np.outer(0.7 * age + 0.4 * sex, np.arange(arms) / (arms - 1))
    a = (utilities + rng.gumbel(size=utilities.shape)).argmax(axis=1)
    people = {"age": age, "sex": sex, "s": rng.uniform(1, 4, subjects), "a": a}
    ids, t = np.divmod(np.arange(subjects * visits), visits)
    data = pd.DataFrame(people).iloc[ids].assign(id=ids, t=t, x=rng.normal(size=len(t)))
    data["y"] = data.eval("age + a * (1 + age) + 0.3 * x") + rng.normal(size=subjects)[ids]
    data["y"] += rng.normal(size=len(t))
    return data[(t == 0) | (rng.random(len(t)) < 0.8)].sample(
        frac=1, random_state=0, ignore_index=True
    )


def treated_over_time(seed=0, subjects=150, visits=3, leaving=False):
    """Treatment `a` lowers `sick`, which brings on treatment. Each `dose` so far adds 1 to y."""
    rng = np.random.default_rng(seed)
    frailty = rng.normal(size=subjects)
    prev, dose = np.zeros((2, subjects))
    here = np.ones(subjects, bool)
    rows = []
    for t in range(visits):
        sick = 0.7 * frailty - 0.6 * prev + 0.7 * rng.normal(size=subjects)
        a = 1.0 * (rng.random(subjects) < special.expit(0.8 * sick + 0.6 * prev - 0.3))
        dose = dose + a
        y = dose - frailty + rng.normal(size=subjects)
        columns = {"t": t, "sick": sick, "prev": prev, "a": a, "dose": dose, "y": y}
        rows.append(pd.DataFrame(columns)[here].rename_axis("id").reset_index())
        here &= rng.random(subjects) < (special.expit(1.3 + 0.5 * y) if leaving else 1)
        prev = a
    return pd.concat(rows).sort_values(["id", "t"], ignore_index=True)


def matrix(formula, data):
    return formulaic.model_matrix(formula, data).to_numpy(float)


class Logit:
    """A multinomial logistic model of the codes `a`, fitted to the `rows` with these weights."""

    def __init__(self, terms, data, rows=1.0, outcome="a"):
        self.x = matrix(terms, data)
        self.given = pd.get_dummies(data[outcome]).to_numpy(float)
        self.rows = np.broadcast_to(rows, len(data))
        self.size = self.x.shape[1] * (self.given.shape[1] - 1)

    def chances(self, gamma):
        eta = self.x @ gamma.reshape(self.x.shape[1], -1)
        return special.softmax(np.c_[np.zeros(len(eta)), eta], axis=1)

    def own(self, gamma):
        return (self.chances(gamma) * self.given).sum(axis=1)

    def psi(self, gamma):
        residuals = (self.given - self.chances(gamma))[:, 1:] * self.rows[:, None]
        return (self.x[:, :, None] * residuals[:, None]).reshape(len(self.x), -1)


def stacked_fit(data, terms, models, weigh, averaged=None, size=0):
    """Weighted least squares on these models, with its clusters' influence.

    `weigh(*gammas)` gives the rows' weights. `averaged(beta, means, *gammas)` gives the terms of
    `size` more equations, whose estimates and influence then come back in place of β's.
    """
    x, y = matrix(terms, data), data["y"].fillna(0).to_numpy()
    cuts = np.cumsum([*(model.size for model in models), x.shape[1]])

    def psi(theta):
        *gammas, beta, means = np.split(theta, cuts)
        parts = [model.psi(gamma) for model, gamma in zip(models, gammas, strict=True)]
        parts.append(x * (np.asarray(weigh(*gammas)) * (y - x @ beta))[:, None])
        return np.column_stack([*parts, *(averaged(beta, means, *gammas) if size else ())])

    root, shifts = stacked_influence(psi, np.zeros(cuts[-1] + size))
    wanted = slice(-(size or x.shape[1]), None)
    return root[wanted], sums_by(data["id"], shifts)[:, wanted]


def assert_stacked(result, root, shifts):
    np.testing.assert_allclose(result.params, root, rtol=1e-6)
    np.testing.assert_allclose(result.cov, shifts.T @ shifts, rtol=1e-5, atol=1e-9)


def assert_refits_agree(result, step=1e-3):
    """The scores give the slope of a refit in the clusters' weights."""
    solution = result.record.solution
    change = np.random.default_rng(0).normal(size=result.n_groups)
    slope = (solution.refit(1 + step * change) - solution.refit(1 - step * change)) / (2 * step)
    expected = np.linalg.solve(result.bread, change @ result.scores.values)
    np.testing.assert_allclose(solution.basis @ slope, expected, rtol=1e-3, atol=1e-5)
