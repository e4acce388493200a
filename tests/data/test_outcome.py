"""Which value is the event, and the range and the categories of an outcome."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from small_trial import assert_refused, assert_same, fit, fit_ar1, trial

import gee

DATA = trial()
LOGISTIC = fit(DATA, "event ~ x", family="binomial")


def labelled(labels):
    return DATA.assign(g=np.resize(labels, len(DATA)))


@pytest.mark.parametrize(
    ("values", "event"),
    [
        (pd.Series(["No", "Yes"]), "'Yes'"),
        (pd.Series(["NO ", " YES"]), "' YES'"),
        (pd.Series(["FALSE", "TRUE"]), "'TRUE'"),
        (pd.Series([False, True], dtype="boolean"), "True"),
        (pd.Series([False, True], dtype=object), "True"),
        (pd.Series([0.0, 1.0]), "1"),
        (pd.Categorical(["well", "ill"], ["well", "ill"]), "'ill'"),
        (pd.Categorical(["well", "ill"], ["lost", "well", "ill", "dead"]), "'ill'"),
        (pd.Categorical([1, 2]), "2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_event(values, event):
    data = DATA.assign(event=pd.Series(values).array.take(DATA["event"]))
    result = fit(data, "event ~ x", family="binomial")
    assert_same(result, LOGISTIC)
    assert f"event = {event}" in str(result)


@pytest.mark.parametrize("outcome", ["status", "C(status)"])
def test_the_alphabet_does_not_pick_the_event(outcome):
    data = DATA.assign(status=np.where(DATA["event"], "case", "control"))
    assert_refused(r"'case', 'control'.*== 'case'\) ~", data, f"{outcome} ~ x", family="binomial")
    assert_same(fit(data, "I(status == 'case') ~ x", family="binomial"), LOGISTIC)


def test_a_third_label():
    data = labelled(["no", "yes", "."])
    assert_refused(r"I\(g == 'yes'\).*NaN", data, "g ~ x", family="binomial")


def test_outcomes_outside_the_family():
    assert_refused("above 0, but count has the value 0.*Tweedie", DATA, "count ~ x", family="gamma")
    assert_refused("count has the value.*cbind", DATA, "count ~ x", family="binomial")
    assert_refused("Categorical of numbers", DATA.astype({"count": "category"}), "count ~ x")
    assert_refused("no stated order", DATA, "site ~ x", family="ordinal")
    assert_refused("2 to 50 categories", DATA, "y ~ x", family="nominal")


def test_cbind_is_a_weighted_proportion():
    data = DATA.assign(failures=DATA["visit"] - 1, trials=DATA["count"] + DATA["visit"] - 1)
    result = fit(data, "cbind(count, failures) ~ x", family="binomial")
    assert result.n_dropped == (data["trials"] == 0).sum() > 0
    assert_same(result, fit(data, "I(count / trials) ~ x", family="binomial", weights="trials"))
    assert_refused("1 - count in cbind.*-", data, "cbind(count, 1 - count) ~ x", family="binomial")
    assert_refused("needs family='binomial'", data, "cbind(count, failures) ~ x")


def test_a_rare_but_estimable_effect_fits():
    data = trial(2_000)
    data["event"] = np.where(data["treat"], data.index == 0, data["event"])
    result = fit(data, "event ~ treat", family="binomial", corr="independence")
    risks = data.groupby("treat")["event"].mean()
    assert_allclose(result.params.sum(), np.log(risks[1] / (1 - risks[1])), rtol=1e-7)


def test_fewer_clusters_than_coefficients_is_a_stepped_wedge():
    data = DATA.assign(ward=DATA["id"] % 4, treat=DATA["visit"] > DATA["id"] % 4 + 1)
    result = fit(data, "y ~ C(visit) + treat", groups="ward", cov="auto")
    assert (result.se > 0).all()
    assert_refused("K", data, "y ~ C(visit) + treat", groups="ward", df="clusters")
    with pytest.raises(gee.DataError, match="rank"):
        result.wald_test(np.eye(6))


def test_an_ar1_estimate_above_one_is_reported_and_replaced():
    pigs = gee.datasets.load("dietox")
    with pytest.warns(gee.GEEWarning, match=r"alpha = (1\.|0\.99).*uses 0\.9"):
        result = fit_ar1(pigs, "weight ~ week", groups="subject", time="week", family="gamma")
    assert result.alpha.item() < 0.99


@pytest.mark.parametrize("labels", [["Hypertensive", "Normotensive"], ["case", "Control"]])
def test_a_categorical_in_alphabetical_order_is_plain_text(labels):
    data = DATA.assign(status=pd.Categorical.from_codes(DATA["event"], labels))
    message = f"'{labels[0]}', '{labels[1]}', and it is not clear which"
    assert_refused(message, data, "status ~ x", family="binomial")
    assert_refused(message, data, "C(status) ~ x", family="binomial")
    assert_refused("no stated order", data, "status ~ x", family="ordinal")
    assert_same(fit(data, f"C(status, levels={labels}) ~ x", family="binomial"), LOGISTIC)
    ordered = data.assign(status=data["status"].cat.as_ordered())
    assert_same(fit(ordered, "status ~ x", family="binomial"), LOGISTIC)


@pytest.mark.parametrize("labels", [["no", "yes"], ["0", "1"], ["False", "True"]])
def test_labels_that_name_the_event_do_so_in_any_order(labels):
    status = pd.Categorical.from_codes(DATA["event"], labels)
    for each in (status, status.reorder_categories(labels[::-1])):
        assert_same(fit(DATA.assign(status=each), "status ~ x", family="binomial"), LOGISTIC)


@pytest.mark.parametrize(
    ("outcome", "event"),
    [
        ("event", "event = 1"),
        ("flag", "flag = True"),
        ("I(site == 'east')", "site == 'east'"),
        ("{y > 0}", "y > 0"),
        ("I(1 * (y > 0))", "y > 0"),
        ("I((y > 0).astype(int))", "y > 0"),
        ("I((y > 0) & flag)", "(y > 0) & flag"),
        ("site.isin(['east'])", "site.isin(['east']) = True"),
        ("I(dose / 10)", "the proportion I(dose / 10)"),
        ("I((event + flag) / 2)", "the proportion I((event + flag) / 2)"),
        ("cbind(count, visit)", "count, against visit"),
    ],
)
def test_the_event_in_words(outcome, event):
    result = fit(DATA.assign(flag=DATA["dose"] > 4), f"{outcome} ~ x", family="binomial")
    assert re.search(f"^Event +{re.escape(event)}$", str(result), re.M)


def test_an_ordinal_outcome_takes_its_order_from_the_user_alone():
    pain = pd.Series(np.array([1, 2, 10])[np.digitize(DATA["y"], [0, 1])])
    data = DATA.assign(pain=pain, text=pd.Categorical(pain.astype(str), ordered=True))
    options = {"family": "ordinal", "corr": "independence"}
    assert_refused("ordered by the alphabet, with '10' before '2'", data, "text ~ x", **options)
    listed = fit(data, "C(text, levels=['1', '2', '10']) ~ x", **options)
    assert_same(listed, fit(data, "pain ~ x", **options))


def test_under_dropout_the_outcome_learns_from_the_rows_seen():
    data = DATA[DATA["visit"] <= 2 + DATA["id"] % 4]
    options = {"time": "visit", "dropout": "~ treat"}
    centred = data.assign(y=data["y"] - data["y"].mean())
    assert_same(fit(data, "center(y) ~ treat", **options), fit(centred, "y ~ treat", **options))
