"""Imputation from an MMRM, against rbmi, the normal distribution and the exact posterior."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from outside import peers
from panels import panel
from scipy import stats

import gee
from gee.imputation.posterior import Posterior

TRIAL = gee.datasets.load("antidepressant")
FORMULA = "change ~ (treat + baseline) * C(week)"
WEEKS = [1, 2, 4, 6]
STRATEGIES = {
    "MAR": "mar",
    "JR": "jump_to_reference",
    "CR": "copy_reference",
    "CIR": "copy_increments",
}
TO_PLACEBO = {"arm": "treat", "reference": "placebo", "seed": 0}


def mmrm(data=TRIAL, formula=FORMULA, **options):
    return gee.mmrm(formula, data, **{"groups": "subject", "time": "week", **options})


FIT = mmrm()


def outcomes(fit=FIT, m=1, **options):
    """(imputation, subject, week)."""
    frames = gee.impute(fit, m, **TO_PLACEBO | options)
    return np.array([frame["change"] for frame in frames]).reshape(m, -1, 4)


@pytest.mark.parametrize("name", STRATEGIES)
def test_rbmi(name):
    expect = peers("imputation")[0]["expect"][name]
    found = gee.tipping_point(FIT, 500, deltas=0, strategy=STRATEGIES[name], **TO_PLACEBO).tidy()
    # One imputation's estimate has a spread of 0.4, so this is three Monte Carlo errors.
    assert_allclose(found["estimate"], expect["estimate"], atol=0.055)
    assert_allclose(found["std_error"], 1.12, atol=0.025)
    assert found["std_error"].item() > expect["se_jackknife"] - 0.01


@pytest.mark.parametrize("strategy", STRATEGIES.values())
def test_each_strategy_draws_from_its_conditional_distribution(strategy, monkeypatch):
    """With the parameters held, 2,000 subjects have a gap and leave, and as many never come."""
    leaves = {"week": WEEKS * 2000, "subject": np.repeat(np.arange(1000, 3000), 4)}
    leaves = pd.DataFrame(leaves).assign(change=[np.nan, 3, np.nan, np.nan] * 2000)
    never = pd.DataFrame({"subject": np.arange(3000, 5000), "week": 1})
    data = pd.concat([TRIAL, pd.concat([leaves, never]).assign(treat="drug", baseline=20)])
    data["treat"] = data["treat"].astype(TRIAL["treat"].dtype)
    held = mmrm(by="treat")
    placebo, drug = held.residual_covariance.values
    draw = held.record.solution.estimate, np.linalg.cholesky([placebo, drug])
    monkeypatch.setattr(Posterior, "draw", lambda self, rng: draw)
    drawn = outcomes(mmrm(data, by="treat"), 2, strategy=strategy)[:, 172:]
    left, absent = (each.reshape(-1, 4) for each in np.split(drawn, 2, axis=1))

    rows = pd.DataFrame({"week": WEEKS, "baseline": 20})
    own, other = (
        held.predict(rows.assign(treat=a))["estimate"].values for a in ("drug", "placebo")
    )
    mean, followed = {
        "mar": (own, drug),
        "jump_to_reference": (np.r_[own[:2], other[2:]], placebo),
        "copy_reference": (other, placebo),
        "copy_increments": (np.r_[own[:2], other[2:] + own[1] - other[1]], placebo),
    }[strategy]
    assert_normal(
        left[:, :1] - own[0] - drug[0, 1] / drug[1, 1] * (3 - own[1]),
        drug[:1, :1] - drug[0, 1] ** 2 / drug[1, 1],
    )
    slopes = np.linalg.solve(followed[:2, :2], followed[:2, 2:])
    errors = left[:, 2:] - mean[2:] - (left[:, :2] - mean[:2]) @ slopes
    assert_normal(errors, followed[2:, 2:] - followed[2:, :2] @ slopes)
    assert_normal(absent - (own if strategy == "mar" else other), followed)


def assert_normal(errors, covariance):
    """Within four standard errors, once whitened."""
    white = np.linalg.solve(np.linalg.cholesky(covariance), errors.T)
    error = 4 / np.sqrt(len(errors))
    assert_allclose(white.mean(axis=1), 0, atol=error)
    assert_allclose(white @ white.T / len(errors), np.eye(len(white)), atol=error * np.sqrt(2))


def test_after_monotone_dropout_a_draw_has_the_regressions_t_distribution():
    data = panel(0, 20, 3, 0).query("t < 3 or id < 9")
    frames = gee.impute(gee.mmrm("y ~ arm * C(t)", data, groups="id", time="t"), 2000, seed=0)
    wide = data.pivot(index="id", columns="t", values="y").to_numpy()
    x = np.column_stack([np.ones(20), np.arange(20) % 2, wide[:, :2]])
    slopes, (squares,), *_ = np.linalg.lstsq(x[:9], wide[:9, 2])
    leverage = np.einsum("kp,pq,kq->k", x, np.linalg.inv(x[:9].T @ x[:9]), x)
    far = 9 + leverage[9:].argmax()
    exact = stats.t(5, x[far] @ slopes, np.sqrt(squares / 5 * (1 + leverage[far])))
    drawn = [frame["y"].iloc[3 * far + 2] for frame in frames]
    assert stats.kstest(drawn, exact.cdf).pvalue > 0.01
    assert_allclose(np.mean(np.abs(exact.cdf(drawn) - 0.5) > 0.475), 0.05, atol=0.015)


def test_frames_keep_the_data_and_complete_only_what_is_known():
    data = TRIAL.assign(
        label="Week " + TRIAL["week"].astype(str),
        site=TRIAL["subject"] % 5,
        day=TRIAL["week"] * 7 + TRIAL["subject"] % 3,
        lab=TRIAL["baseline"].where(TRIAL["week"] == 1),
        notes=[[each] for each in range(608)],
    )
    before = data.copy()
    first, second = gee.impute(mmrm(data), 2, seed=0)
    pd.testing.assert_frame_equal(data, before)
    assert list(first) == list(data)
    was_given = first["day"].notna()
    pd.testing.assert_frame_equal(first[was_given].reset_index(drop=True), data, check_dtype=False)
    added = first[~was_given]
    assert len(added) == 80
    assert added[["lab", "notes"]].isna().all(axis=None)
    assert_array_equal(added["site"], added["subject"] % 5)
    assert_array_equal(added["label"], "Week " + added["week"].astype(str))
    assert first["treat"].dtype == TRIAL["treat"].dtype
    assert ((first["change"] != second["change"]) == ~was_given).all()
    first.loc[0, "baseline"] = -1
    assert second.loc[0, "baseline"] == 32


def test_the_seed_gives_the_same_values_however_the_rows_came():
    expected = outcomes(m=2, strategy="copy_increments")
    grid = pd.MultiIndex.from_product([range(1, 173), WEEKS], names=["subject", "week"])
    spellings = [
        TRIAL.sample(frac=1, random_state=0),
        TRIAL.set_index(["subject", "week"]).reindex(grid),
        TRIAL.astype({"change": "Int64"}).set_axis(np.zeros(608)),
    ]
    for data in spellings:
        assert_allclose(outcomes(mmrm(data), 2, strategy="copy_increments"), expected, atol=1e-5)
    restored = pickle.loads(pickle.dumps(FIT))
    assert_array_equal(outcomes(restored, 3, strategy="copy_increments")[:2], expected)
    assert not np.allclose(outcomes(m=2, strategy="copy_increments", seed=1), expected)
    with_offset = mmrm(TRIAL.eval("change = change + baseline"), FORMULA + " + offset(baseline)")
    baseline = TRIAL.groupby("subject")["baseline"].first().values[:, None]
    assert_allclose(
        outcomes(with_offset, 2, strategy="copy_increments"), expected + baseline, atol=1e-5
    )


def test_baseline_rows_and_subjects_who_never_came():
    baseline = TRIAL[TRIAL["week"] == 1].assign(week=0, change=np.nan)
    others = pd.DataFrame({"subject": [200, 201], "week": [np.nan, 1], "baseline": [20, np.nan]})
    data = pd.concat([baseline, TRIAL, others.assign(treat="drug")])
    with pytest.warns(gee.GEEWarning, match=r"1 subject\(s\) \(201\)"):
        (frame,) = gee.impute(mmrm(data), 1, seed=0)
    assert len(frame) == 172 * 5 + 4 + 1
    assert frame.loc[frame["subject"] == 200, "week"].tolist() == WEEKS
    assert_array_equal(frame["change"].isna(), (frame["week"] == 0) | (frame["subject"] == 201))


def test_a_strategy_or_reference_by_subject():
    odd = np.arange(1, 173) % 2 == 1
    jumps = outcomes(strategy="jump_to_reference")
    at_random = outcomes()
    expected = np.where(odd[:, None], jumps, at_random)
    by_id = dict.fromkeys(range(1, 173, 2), "jump_to_reference")
    marked = (TRIAL["subject"] % 2 == 1) & (TRIAL["week"] == 1)
    data = TRIAL.assign(
        plan=np.where(marked, "Jump_to_reference", ""),
        follows=np.where(TRIAL["subject"] % 2 == 1, "placebo", TRIAL["treat"]),
    )
    fit = mmrm(data)
    assert_allclose(outcomes(strategy=by_id), expected)
    assert_allclose(outcomes(strategy=pd.Series(by_id)), expected)
    assert_allclose(outcomes(fit, strategy="plan"), expected)
    assert_allclose(outcomes(fit, strategy="jump_to_reference", reference="follows"), expected)
    assert_allclose(outcomes(strategy=by_id, reference=dict.fromkeys(by_id, "placebo")), expected)


@pytest.mark.parametrize(
    ("delta", "placebo", "drug"),
    [
        (2, 2, 2),
        ({"drug": 2}, 0, 2),
        ({"drug": [1, 2, 3, 4], "placebo": -1}, -1, [1, 2, 3, 4]),
        ({"drug": {6: 5}}, 0, [0, 0, 0, 5]),
        ({("drug", 6): 5, ("drug", 2): 1}, 0, [0, 1, 0, 5]),
    ],
)
def test_a_delta_is_added_after_the_last_visit_seen(delta, placebo, drug):
    subjects = TRIAL.groupby("subject").last()
    after = subjects["week"].values[:, None] < WEEKS
    shift = np.where(subjects[["treat"]] == "drug", np.ones(4) * drug, placebo)
    assert after.sum() == 79  # One more outcome is missing, in a gap.
    assert_allclose(outcomes(delta=delta) - outcomes(), [after * shift], atol=1e-12)


@pytest.mark.parametrize("options", [{}, {"corr": "car1", "by": "treat"}])
def test_pooled_fits_agree_with_the_mmrm(options):
    fit = mmrm(**options)
    pooled = gee.pool(mmrm(frame, **options) for frame in gee.impute(fit, 15, seed=0))
    ours, direct = (each.means("treat", by="week").contrast() for each in (pooled, fit))
    assert_allclose(ours.params, direct.params, atol=0.35)
    assert_allclose(ours.se, direct.se, rtol=0.08)


JUMP = {"strategy": "jump_to_reference"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategy": "j2r"}, "Choose from 'mar'"),
        ({**JUMP, "reference": None}, "needs `reference`"),
        ({**JUMP, "reference": "Placebo"}, "not a level of treat"),
        ({**JUMP, "arm": None}, "`arm` must name"),
        ({**JUMP, "arm": "week"}, "changes within subjects"),
        ({"strategy": {"1": "mar"}}, "'1', which is not a subject"),
        ({"strategy": TRIAL["treat"]}, "a value for each row"),
        ({"delta": {"active": 1}}, "not a level of treat"),
        ({"delta": {"drug": {3: 1}}}, "not a visit"),
        ({"delta": {"drug": [1, 2]}}, "a number for each visit"),
        ({"delta": np.nan}, "finite number"),
        ({"delta": [1, 2, 3, 4]}, "a dict by arm"),
        ({"m": 0}, "at least 1"),
        ({"m": 10**6}, "past the limit"),
        ({"seed": -1}, "seed"),
    ],
)
def test_unusable_arguments_say_why(options, message):
    with pytest.raises(gee.DataError, match=message):
        outcomes(**options)


VARYING = TRIAL.assign(x=np.arange(608) % 7, dose=(TRIAL["treat"] == "drug") * TRIAL["week"])
UNUSABLE_FITS = {
    "result of gee.mmrm": lambda: gee.fit(FORMULA, TRIAL, groups="subject"),
    "the outcome is I": lambda: mmrm(formula="I(change + baseline) ~ treat"),
    "'x' at every visit.*subject 5 at week = 2": lambda: mmrm(VARYING, "change ~ treat + x"),
    "no term in treat": lambda: mmrm(formula="change ~ C(week)"),
    "tied to treat": lambda: mmrm(TRIAL.eval("on = treat == 'drug'"), "change ~ treat + on:week"),
    "not an array": lambda: mmrm(groups=TRIAL["subject"].values),
    "with `weights`": lambda: mmrm(weights="baseline", weight_kind="precision"),
    "in memory": lambda: mmrm(dd.from_pandas(TRIAL, 1), "change ~ treat", corr="independence"),
}


@pytest.mark.parametrize("message", UNUSABLE_FITS)
def test_unusable_fits_say_why(message):
    with pytest.raises(gee.DataError, match=message):
        outcomes(UNUSABLE_FITS[message](), **JUMP)
