"""Whether times are a schedule, and that no row or subject changes that for the others."""

import numpy as np
import pandas as pd
import pytest
from small_trial import assert_refused, assert_same, fit, trial, with_value

import gee
from gee.base.parts import Parts
from gee.data.ids import read_ids
from gee.data.panel import read_panel
from gee.data.schedule import Schedule

DATA = trial()
STRAY = with_value(DATA, "visit", 1, 1.5)


def declared(data):
    return data.assign(visit=pd.Categorical(data["visit"], ordered=True))


def at_times(times, seed=0):
    """A row for each of each subject's times."""
    ids = np.repeat(np.arange(len(times)), [len(each) for each in times])
    x, y = np.random.default_rng(seed).normal(size=(2, len(ids)))
    return pd.DataFrame({"id": ids, "visit": np.concatenate(times), "x": x, "y": y})


def meaning(times):
    data = at_times(times)
    panel = read_panel(read_ids([data["id"]]), "visit", data["visit"])
    try:
        return "visit" if Schedule("visit", panel.visits, Parts([panel])).lags_by_visit() else "row"
    except gee.DataError:
        return "refused"


def some_of(rng, visits, share):
    return np.flatnonzero(rng.random(visits) < share)


DESIGNS = {
    "a third missed": ("visit", lambda rng: some_of(rng, 6, 0.67)),
    "half missed": ("visit", lambda rng: some_of(rng, 5, 0.5)),
    "uneven, with dropout": ("visit", lambda rng: [0, 1, 3, 6, 12, 24][: rng.integers(1, 7)]),
    "rotating": ("visit", lambda rng: rng.integers(30) + some_of(rng, 5, 0.85)),
    "own dates": ("row", lambda rng: rng.integers(365) + np.cumsum(rng.integers(20, 40, 4))),
    "weekly from entry": ("row", lambda rng: rng.integers(90) + 7 * np.arange(6)),
    "days since entry": ("row", lambda rng: [0, *(28 * np.arange(1, 4) + rng.integers(-3, 4, 3))]),
    "before and after": ("row", lambda rng: [0, rng.integers(80, 100)]),
    "ages every other year": ("refused", lambda rng: rng.integers(50, 70) + 2 * np.arange(5)),
    "mostly on the day": (
        "refused",
        lambda rng: 28 * np.arange(4) + rng.integers(-5, 6, 4) * (rng.random(4) < 0.2),
    ),
}


@pytest.mark.parametrize(("expected", "draw"), DESIGNS.values(), ids=DESIGNS)
@pytest.mark.parametrize("subjects", [80, 800])
def test_usual_designs(expected, draw, subjects):
    rng = np.random.default_rng(0)
    assert meaning([draw(rng) for _ in range(subjects)]) == expected


def test_no_row_and_no_subject_turns_one_meaning_into_the_other():
    rng = np.random.default_rng(0)
    seen = set()
    for _ in range(150):
        visits = rng.integers(4, 30)
        share = rng.uniform(0.05, 0.6)
        times = [[-1, *some_of(rng, visits, share)] for _ in range(rng.integers(10, 60))]
        if sum(len(each) > 1 for each in times) < 15:
            continue
        before = meaning(times)
        seen.add(before)
        for changed in (
            times[1:],
            [*times, np.arange(visits)],
            [*times, np.linspace(0.01, visits, 1_000)],
            [[*times[0], 1.5], *times[1:]],
        ):
            assert {before, meaning(changed)} != {"visit", "row"}
    assert seen == {"visit", "row", "refused"}


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ lag(x)", {}),
        ("y ~ x", {"corr": "ar1"}),
        ("y ~ x", {"corr": "toeplitz"}),
        ("y ~ treat", {"dropout": gee.Dropout("~ treat", gaps="cut")}),
    ],
)
def test_a_stray_time_is_named(formula, options):
    message = r"Only 1 subject.*visit = 1\.5.*59 others missed.*ordered Categorical"
    assert_refused(message, STRAY, formula, time="visit", **options)


@pytest.mark.parametrize("time", [0, 1.5, 6])
def test_a_stray_time_is_no_visit_that_all_others_miss(time):
    data = pd.concat([DATA, DATA[:1].assign(visit=time)]).drop([9, 14])
    with pytest.raises(gee.DataError, match=f"Only 1 subject.*visit = {time}, but missingness"):
        gee.missingness(data, "y", groups="id", time="visit")
    assert_refused(f"visit = {time}, but `dropout`", data, "y ~ 1", time="visit", dropout="~ 1")


def test_an_ordered_categorical_declares_the_visits():
    # All but the first subject miss visit 1.5, and the first misses visit 2.
    assert fit(declared(STRAY), "y ~ lag(x)", time="visit").n_obs == 59 * 3 + 3
    assert "1.5" in str(gee.missingness(declared(STRAY), "y", groups="id", time="visit"))
    biennial = at_times([[age, age + 2, age + 3] for age in range(40)] + [[0, 2]] * 100)
    assert fit(declared(biennial), "y ~ lag(x)", time="visit").n_obs == 40


@pytest.mark.filterwarnings("ignore:Too few pairs")
def test_an_extra_visit_has_its_own_parameters_under_unstructured():
    data = DATA[DATA["visit"].isin([1, 3]) | (DATA.index == 1)]
    result = fit(data, time="visit", corr="unstructured")
    assert result.alpha["pairs"].values.tolist() == [1, 60, 1]
    assert_refused("Only 1 subject.*visit = 2", data, time="visit", corr="ar1")


def test_a_rare_late_visit_is_still_a_visit():
    data = at_times([[1, 2, 3]] * 40 + [[1, 2, 3, 4, 5], [1, 2, 3, 5], [1, 2, 3, 5]])
    assert fit(data, "y ~ lag(x)", time="visit").n_obs == 43 * 2 + 2


def test_the_remedy_for_an_unclear_lag_gives_the_previous_row():
    data = at_times([age + 2 * np.arange(4) for age in range(60)])
    assert_refused("previous visit or the subject's previous row", data, "y ~ lag(x)", time="visit")
    assert_refused("share no schedule", data, "y ~ x", time="visit", corr="ar1")
    subjects = data.groupby("id")
    expected = fit(data.assign(before=subjects["x"].shift()), "y ~ before")
    assert_same(fit(data, "y ~ lag(x)", time=subjects.cumcount()), expected)


def test_visits_that_are_ordered_by_the_alphabet():
    data = declared(DATA.assign(visit="week " + (4 * DATA["visit"]).astype(str)))
    message = "visit is ordered by the alphabet, with 'week 20' before 'week 4'"
    assert_refused(message, data, time="visit", corr="ar1")
    assert_refused(message, data, "y ~ lag(x)", time="visit")


def test_two_ids_that_leave_no_clusters():
    message = r"means the combination.*gee\.Crossed\('id', 'visit'\)"
    assert_refused(message, DATA, groups=["id", "visit"])
    assert fit(DATA[DATA["visit"] < 3], "y ~ lag(x)", groups=["sex", "id"]).n_groups == 60
