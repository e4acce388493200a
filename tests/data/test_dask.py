"""Dask frames on a real cluster, on loopback, against the fit in memory."""

import errno
import gc
import os
import pickle
import signal
from itertools import pairwise
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from panels import panel

import gee
from gee.data import dask_clusters, dask_storage
from gee.data.dask_parts import DaskParts
from gee.data.dask_storage import OnDisk
from gee.marginal.scoring import _Scoring


@pytest.fixture
def on_cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def on_one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def split(data):
    """Clusters span the partitions, and one partition is empty."""
    cuts = [0, 30, 30, len(data) // 2, len(data)]
    return dd.from_map(lambda start, stop: data[start:stop], cuts[:-1], cuts[1:])


def study(family="binomial", clusters=60):
    data = panel(0, clusters, 4, family=family)
    data.loc[:24:2, "site"] = "Aachen"  # In one partition only, and the reference level.
    data.loc[40, "x"] = np.nan
    return data.assign(id="p" + data["id"].astype(str))


def both(formula, data, **options):
    options = {"groups": "id", "time": "t", **options}
    return gee.fit(formula, split(data), **options), gee.fit(formula, data, **options)


def assert_same(left, right):
    pd.testing.assert_frame_equal(left, right, rtol=1e-9, atol=1e-12, check_dtype=False)


def test_subgroups_and_their_sizes():
    lazy, eager = (each.subgroups("arm", "site") for each in both("y ~ arm * site", study()))
    assert_same(lazy.tidy(), eager.tidy())


def test_a_cluster_gives_the_fit_in_memory(on_cluster):
    data = study()
    lazy, eager = both(
        "y ~ arm + site + scale(x)",
        data,
        family="binomial",
        corr="ar1",
        weights="w",
        weight_kind="precision",
    )
    assert lazy.cov_type == "kc" and str(lazy) == str(eager)
    for ask in (
        lambda result: result.tidy(),
        lambda result: result.glance(),
        lambda result: result.anova(),
        lambda result: result.means("arm", over="site", population="x > -1").contrast().tidy(),
        lambda result: result.slopes("x", by="arm").tidy(),
        lambda result: gee.combine({"a": result, "b": result.means("arm")}).cov.to_pandas(),
        lambda result: result.predict(data.head()),
    ):
        assert_same(ask(lazy), ask(eager))
    assert isinstance(lazy.fitted, dd.Series) and isinstance(lazy.scores, dd.DataFrame)
    assert_allclose(lazy.fitted.compute().sort_index(), eager.fitted, rtol=1e-9)
    assert_allclose(lazy.scores.compute().sort_index(), eager.scores, atol=1e-9)

    # What moves to a worker must lie where Dask clears it if that worker is killed.
    sent = pickle.dumps(OnDisk([1]))
    is_cleared = on_cluster.run(
        lambda dask_worker: pickle.loads(sent)._path.startswith(dask_worker.local_directory)
    )
    assert list(is_cleared.values()) == [True, True]


def test_a_worker_killed_midway_changes_nothing(on_cluster, monkeypatch):
    advance, killed = _Scoring._advance, []

    def advance_after_a_kill(self, target):
        if not killed:
            held = on_cluster.has_what()
            killed.append(max(held, key=lambda worker: len(held[worker])))
            os.kill(on_cluster.run(os.getpid)[killed[0]], signal.SIGTERM)
        advance(self, target)

    monkeypatch.setattr(_Scoring, "_advance", advance_after_a_kill)
    lazy, eager = both("y ~ arm + site + x", study(), family="binomial", corr="exchangeable")
    assert killed[0] not in on_cluster.has_what()
    assert_same(lazy.tidy(), eager.tidy())


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("y ~ center(x) + standardize(w) + C(t)", "gaussian", {"corr": "unstructured"}),
        ("y ~ poly(x, 3) + log(scale(w) + 3)", "gamma", {"corr": "car1", "cov": "fg"}),
        ("y ~ bs(x, df=6) + cr(w, knots=[1, 1.5])", "poisson", {"corr": gee.Nested("room")}),
        ("y ~ lag(y) + I(t + 50) + I((t + 50)**2)", "negative_binomial", {"cov": "md"}),
        ("y ~ arm + x", "ordinal", {"corr": "exchangeable"}),
        ("y ~ site", "nominal", {}),
        ("y ~ arm + x", "binomial", {"corr": gee.OddsRatios("unstructured")}),
        ("y ~ arm + offset(o)", "binomial", {"penalty": "firth", "corr": "toeplitz"}),
        ("y ~ x", "gaussian", {"groups": None}),
        ("y ~ x", "gaussian", {"groups": ["site", "arm"], "cov": "jackknife"}),
    ],
)
def test_every_feature_learns_from_all_partitions(on_one_thread, formula, family, options):
    lazy, eager = both(formula, study(family), family=family, **options)
    assert_same(lazy.tidy(), eager.tidy())
    assert_same(*(result.means(average="grid").tidy() for result in (lazy, eager)))
    assert_same(*(gee.compare([result]) for result in (lazy, eager)))


def test_a_curve_is_found_from_all_partitions(on_one_thread):
    data = study("gamma", 600)
    options = {"start": {"a": 9, "b": 9}, "groups": "id", "family": "gamma", "corr": "exchangeable"}
    fits = [gee.nonlinear("y ~ a * exp(b * x)", each, **options) for each in (split(data), data)]
    assert_allclose(*(fit.conf_int() for fit in fits), rtol=1e-6)
    assert_allclose(*(fit.slopes("x").conf_int() for fit in fits), rtol=1e-6)


def test_diagnostics_stay_lazy_or_say_that_they_cannot(on_one_thread):
    lazy, eager = both("y ~ arm + x", study("gaussian"), corr="ar1")
    assert_allclose(lazy.influence().compute().sort_index()["x"], eager.influence()["dfbeta"][:, 2])
    assert_allclose(lazy.augment().compute().sort_index()["residual"], eager.residuals())
    assert_same(*(result.slopes("x").tidy() for result in (lazy, eager)))
    assert_same(*(result.score_test("x").tidy() for result in (lazy, eager)))
    for ask in (lazy.correlations, lazy.predict, lambda: lazy.residuals("whitened")):
        with pytest.raises(gee.DataError, match=r"memory|Dask"):
            ask()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ I(x - x.mean())", {}, r"x.mean\(\) cannot be learned from all the partitions"),
        ("y ~ I(x.rank())", {}, r"x.rank\(\)\) depends on other rows"),
        ("y ~ x + I(2 * x)", {}, "collinear"),
        ("y ~ xx", {}, "Did you mean 'x'"),
        ("I(y - 1) ~ x", {"family": "poisson"}, "the value -1"),
        ("y ~ x", {"time": None, "corr": "ar1"}, "no order of rows"),
        ("y ~ x", {"weights": np.ones(5)}, "must be one of its columns"),
        ("y ~ x", {"dropout": "~ arm"}, "needs data in memory"),
    ],
)
def test_the_same_checks_apply(on_one_thread, formula, options, message):
    with pytest.raises(gee.DataError, match=message):
        gee.fit(formula, split(study()), **{"groups": "id", "time": "t", **options})


def test_a_missing_id_in_one_partition_splits_no_cluster(on_one_thread):
    data = panel().astype({"id": "category"})
    data.loc[3, "id"] = np.nan
    lazy, eager = both("y ~ x", data, corr="exchangeable")
    assert_same(lazy.tidy(), eager.tidy())


def test_results_print_export_and_pickle_after_the_client_has_closed(tmp_path):
    options = {"n_workers": 1, "processes": False, "protocol": "tcp", "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster):
        fits = both("y ~ arm + C(t) + x", study(), family="binomial", corr="exchangeable")
        contrasts = [each.means("arm", by="t").contrast() for each in fits]
    for lazy, eager in (fits, contrasts):
        assert str(lazy) == str(eager) == str(pickle.loads(pickle.dumps(lazy)))
        lazy.export(tmp_path / "table.md")
        assert str(gee.table(lazy)) == str(gee.table(eager))
    with pytest.raises(gee.DataError, match="Fit again"):
        pickle.loads(pickle.dumps(fits[0])).with_cov("md")
    with pytest.raises(gee.DataError, match="Dask client was closed"):
        fits[0].with_cov("jackknife")


def test_a_fit_keeps_its_files_only_as_long_as_it_lives(on_one_thread, tmp_path):
    data = split(study())
    with dask.config.set(temporary_directory=str(tmp_path)):
        result = gee.fit("y ~ arm + x", data, groups="id", family="binomial")
    assert list(tmp_path.glob("gee-*"))
    del result
    gc.collect()
    assert not list(tmp_path.glob("gee-*"))


def test_stored_items_travel_whole_and_no_task_can_change_them():
    stored = OnDisk([np.arange(5.0), np.empty(0), np.eye(3)[:, ::2], study()])
    first, *_ = stored
    first += 1
    moved = pickle.loads(pickle.dumps(stored))
    del stored
    numbers, empty, strided, frame = moved
    assert list(numbers) == [0, 1, 2, 3, 4] and not empty.size
    assert_allclose(strided, np.eye(3)[:, ::2])
    pd.testing.assert_frame_equal(frame, study())


def test_means_name_a_column_that_the_fit_did_not_read(on_one_thread):
    lazy, _ = both("y ~ arm", study())
    with pytest.raises(gee.DataError, match="'room', which the fit did not read"):
        lazy.means(over="room")


@pytest.mark.parametrize("cuts", [[0, 80, 160, 240], [0, 81, 83, 83, 163, 240]])
@pytest.mark.parametrize("ids", [str, "category", "index"])
def test_clusters_that_lie_together_are_not_shuffled(on_one_thread, monkeypatch, cuts, ids):
    data = study().sort_values(["id", "t"]).astype({"site": "category"})
    data = data.set_index("id") if ids == "index" else data.astype({"id": ids})
    frame = dd.from_map(lambda start, stop: data.iloc[start:stop], cuts[:-1], cuts[1:])
    monkeypatch.setattr(dd.DataFrame, "shuffle", None)
    options = {"groups": "id", "time": "t", "corr": "ar1"}
    lazy, eager = (gee.fit("y ~ arm + site + x", each, **options) for each in (frame, data))
    assert lazy.n_groups == eager.n_groups
    assert_same(lazy.tidy(), eager.tidy())


def assert_same_clusters(frame, data):
    options = {"groups": "id", "corr": "exchangeable"}
    lazy, eager = (gee.fit("y ~ x + site", each, **options) for each in (frame, data))
    assert lazy.n_groups == eager.n_groups
    assert_same(lazy.tidy(), eager.tidy())
    assert_allclose(lazy.fitted.compute().sort_index(), eager.fitted.sort_index())


def frame_of(pieces):
    """Each piece keeps its own types, as files that are read one by one do."""
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(list(map(dask.delayed, pieces)), verify_meta=False)


@pytest.mark.parametrize(
    "prepare", [lambda rows: rows.dropna(subset=["y"]), lambda rows: rows.assign(x=2 * rows["x"])]
)
def test_files_that_dask_joins_by_the_columns_read(on_one_thread, tmp_path, prepare):
    data = study().sort_values("id", ignore_index=True)
    dd.from_pandas(data, npartitions=11).to_parquet(tmp_path)
    assert_same_clusters(prepare(dd.read_parquet(tmp_path)), prepare(data))


@pytest.mark.parametrize("kind", [float, object, str, "Int64", "category"])
def test_an_id_is_one_cluster_whatever_type_its_partition_has(on_one_thread, kind):
    data = study().assign(id=lambda rows: np.arange(len(rows)) // 4 - 30)
    first, second = data[:102], data[102:].astype({"id": kind})
    keys = (dask_clusters.cluster_keys(each, ["id"]) for each in (data[102:], second))
    assert np.array_equal(*keys)
    assert_same_clusters(frame_of([first, second]), data)


def test_an_accent_stored_in_two_ways_is_refused_across_partitions(on_one_thread):
    data = study()
    data["id"] = "site " + (data.index // 4).astype(str)
    data.loc[data.index[:4], "id"] = "Jos\u00e9"
    data.loc[data.index[-4:], "id"] = "Jose\u0301"
    with pytest.raises(gee.DataError, match="how an accent is stored"):
        gee.fit("y ~ x", frame_of([data[:100], data[100:]]), groups="id")


def test_dates_as_ids_with_an_hour_in_one_partition(on_one_thread):
    data = study()
    hours = np.arange(len(data)) // 4 * 24
    hours[-4:] += 1
    data = data.assign(id=pd.Timestamp("2020") + pd.to_timedelta(hours, "h"))
    assert_same_clusters(frame_of([data[:102], data[102:]]), data)


@pytest.mark.parametrize("keys_per_share", [7, 1000])
def test_clusters_that_recur_far_apart_or_fill_a_partition(
    on_one_thread, monkeypatch, keys_per_share
):
    monkeypatch.setattr(dask_clusters, "KEYS_PER_SHARE", keys_per_share)
    monkeypatch.setattr(dd.DataFrame, "shuffle", None)
    data = study().sort_values("id", ignore_index=True)
    data.loc[[5, 110], "id"] = None
    data.loc[len(data) - 1, "id"] = data.loc[0, "id"]
    data.loc[120:159, "y"] = np.nan
    cuts = [0, 81, 83, 83, 120, 160, None]
    kinds = {"id": "category", "site": "category"}
    pieces = [data[start:stop].astype(kinds) for start, stop in pairwise(cuts)]
    assert_same_clusters(frame_of(pieces), data)


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="It counts Linux's open files.")
def test_what_a_pass_returns_holds_no_file_open(on_one_thread):
    parts = DaskParts([dask.delayed([np.arange(3.0)]) for _ in range(10)]).keep()
    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    views = parts.collect(lambda numbers: numbers[1:])
    assert len(os.listdir("/proc/self/fd")) <= before
    assert_allclose(views, [[1, 2]] * 10)


def test_a_file_is_not_deleted_while_it_is_mapped(tmp_path):
    (numbers,) = OnDisk([np.arange(3.0)], str(tmp_path))
    assert list(tmp_path.iterdir())
    del numbers
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="It forks.")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_leaves_the_files_of_its_parent():
    stored = OnDisk([1, 2])
    if not (child := os.fork()):
        del stored
        os._exit(0)
    os.waitpid(child, 0)
    assert list(stored) == [1, 2]


def test_a_folder_is_made_and_its_faults_are_named(on_one_thread, tmp_path, monkeypatch):
    def full(descriptor, pieces):
        os.close(descriptor)
        raise OSError(errno.ENOSPC, "No space left on device")

    folder = tmp_path / "new"
    with dask.config.set(temporary_directory=str(folder)):
        lazy, _ = both("y ~ x", study())
        for file in folder.glob("gee-*"):
            file.unlink()
        with pytest.raises(gee.DataError, match=r"has been deleted\. Fit again"):
            lazy.with_cov("jackknife")
        sent = pickle.dumps(OnDisk([1, 2]))
        monkeypatch.setattr(dask_storage, "_write", full)
        assert list(pickle.loads(sent)) == [1, 2]
        with pytest.raises(gee.DataError, match=r"new, and cannot write there: No space left"):
            both("y ~ x", study())
    assert not list(folder.glob("gee-*"))
