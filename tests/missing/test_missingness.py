"""Patterns of missed visits."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars
import pytest

import gee

PATTERNS = ["XXX", "XXX", "XX.", "X.X", "XXX", "X..", ".XX", "..."]


@pytest.fixture
def data():
    rows = [
        (subject, "ab"[subject // 4], 2 * visit, 1.0 if mark == "X" else np.nan)
        for subject, pattern in enumerate(PATTERNS)
        for visit, mark in enumerate(pattern)
    ]
    return pd.DataFrame(rows, columns=["id", "arm", "week", "y"]).sample(frac=1, random_state=0)


def missingness(data, **options):
    return gee.missingness(data, "y", **{"groups": "id", "time": "week"} | options)


def test_counts(data):
    before, found = data.copy(), missingness(data)
    assert (found.n_subjects, found.n_complete, found.n_dropouts, found.n_gaps) == (8, 3, 3, 2)
    assert not found.monotone
    patterns = found.patterns.set_index("pattern")
    assert patterns.index[0] == "XXX"
    assert patterns["subjects"].to_dict() == pd.Series(PATTERNS).value_counts().to_dict()
    assert set(patterns.index[~patterns["monotone"]]) == {"X.X", ".XX"}
    pd.testing.assert_frame_equal(data, before)


def test_by_visit_and_arm(data):
    assert missingness(data, by="arm").by_visit.to_dict("list") == {
        "arm": list("aaabbb"),
        "week": [0, 2, 4] * 2,
        "seen": [4, 3, 3, 2, 2, 2],
        "missing": [0, 1, 1, 2, 2, 2],
        "dropped_out": [0, 0, 1, 1, 2, 2],
        "percent_missing": [0, 25, 25, 50, 50, 50],
    }


def test_absent_rows_count_as_missed(data):
    data = data[data["id"] < 7]
    expected = repr(missingness(data, by="arm"))
    assert repr(missingness(data.dropna(), by="arm")) == expected
    assert repr(missingness(polars.from_pandas(data), by="arm")) == expected
    assert repr(missingness(data.assign(y=data["y"].map({1: "yes"})), by="arm")) == expected


def test_many_visits_agree_with_a_pivot():
    seen = np.random.default_rng(0).random((300, 19)) < 0.93
    subject, week = np.nonzero(seen)
    found = missingness({"id": subject, "week": week, "y": week})
    expected = pd.Series(["".join(row) for row in np.where(seen, "X", ".")]).value_counts()
    assert found.patterns.set_index("pattern")["subjects"].to_dict() == expected.to_dict()
    assert found.by_visit["seen"].tolist() == seen.sum(axis=0).tolist()
    assert f"{len(expected) - 15} more" in repr(found)


def test_unknown_arms_and_times_are_reported(data):
    data.loc[(data["id"] == 0) | (data["week"] == 2), "arm"] = None
    data.loc[(data["id"] == 1) & (data["week"] == 4), "week"] = np.nan
    found = missingness(data, by="arm")
    sizes = found.patterns.groupby("arm")["subjects"].sum().to_dict()
    assert sizes == {"a": 3, "b": 4, "(missing)": 1}
    assert "1, with no id or time" in found._repr_html_()


def test_export_and_plots(data, tmp_path):
    found = missingness(data, by="arm")
    for kind, table in {"visits": found.by_visit, "patterns": found.patterns}.items():
        found.export(tmp_path / "a.csv", kind)
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "a.csv"), table)
    grid, shares = plt.Figure().subplots(2)
    assert found.plot(ax=grid) is grid
    assert grid.get_yticklabels()[0].get_text() == "2 / 1"
    drawn = {"".join("Xg."[n] for n in row) for row in grid.collections[0].get_array()}
    assert drawn == {"XXX", "XX.", "XgX", "X..", "gXX", "..."}
    assert found.plot("visits", ax=shares).lines[0].get_ydata().tolist() == [100, 75, 75]


def test_bad_input(data):
    for changed, options, message in [
        (data, {"by": "week"}, "constant in each subject"),
        (data, {"time": None}, "`time`"),
        (data.rename(columns={"y": "Y"}), {}, "Did you mean 'Y'"),
        (pd.concat([data, data]), {}, "duplicate rows"),
        (data.assign(week="draw " + data["week"].astype(str)), {}, "order of the visits"),
        (data[:0], {}, "No rows"),
    ]:
        with pytest.raises(gee.DataError, match=message):
            missingness(changed, **options)


def test_a_subject_who_never_came_is_counted(data):
    """A left join of the randomised to their visits gives such a subject one row, with no time."""
    joined = data[["id", "arm"]].drop_duplicates().merge(data.dropna(), how="left")
    assert joined["week"].isna().sum() == 1
    assert repr(missingness(joined, by="arm")) == repr(missingness(data, by="arm"))
    seen_at_no_known_time = missingness(joined.fillna({"y": 1}))
    assert seen_at_no_known_time.n_subjects == 7
    assert "1, with no id or time" in repr(seen_at_no_known_time)


@pytest.mark.parametrize("code", [".", ".a", "NA", "#N/A", " nan", "-", "Missing"])
@pytest.mark.parametrize("seen", ["1.5", "yes"])
def test_text_for_a_missing_value_is_not_counted_as_seen(data, seen, code):
    with pytest.raises(gee.DataError, match=r"would count as seen.*na_values"):
        missingness(data.assign(y=np.where(data["y"].isna(), code, seen)))


def test_outcomes_that_only_look_like_missing_values(data):
    for levels in (["+", "-"], ["none", "mild"]):
        y = pd.Categorical.from_codes(data["id"] % 2, [*levels, "NA"])
        assert missingness(data.assign(y=y)).n_complete == 8


def test_a_rare_miss_is_not_rounded_to_none():
    rows = np.arange(5_999)
    text = repr(missingness({"id": rows // 2, "week": rows % 2, "y": rows}))
    assert "1 (<0.1%)" in text and "2,999 (>99.9%)" in text and "0 (0.0%)" in text


def test_a_pickle_holds_no_ids(data):
    found = missingness(data.assign(id="Patient " + data["id"].astype(str)), by="arm")
    assert b"Patient" not in pickle.dumps(found)
    assert repr(pickle.loads(pickle.dumps(found))) == repr(found)
