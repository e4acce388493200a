"""Partitions of a Dask frame that each hold whole clusters, moving as few rows as it takes."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.options import import_extra
from gee.columns.frames import Frame, get_column

KEY = "(cluster key)"
PARTITIONS_PER_SHARE = 8  # The keys are compared a share at a time, so that no task holds all.
CUT_PER_PARTITION = 2  # A table that is sorted by cluster is cut through one at each end.


def whole_clusters(frame: Frame, groups: Sequence[str]) -> list[Any]:
    """Delayed frames. Rows are shuffled only if more than a few clusters lie in several."""
    if not groups or frame.npartitions == 1:
        return list(frame.to_delayed())
    holders = _holders(frame, groups)
    if holders is not None:
        return _joined(list(frame.to_delayed()), groups, holders)
    keyed = frame.map_partitions(lambda part: part.assign(**{KEY: cluster_keys(part, groups)}))
    return list(keyed.shuffle(KEY).drop(columns=KEY).to_delayed())


def cluster_keys(frame: pd.DataFrame, groups: Sequence[str]) -> Array:
    """A hash that is equal for 1 and 1.0, and for ids that the fit refuses as nearly equal."""
    keys = pd.DataFrame({name: _plain(get_column(frame, name)) for name in groups})
    return pd.util.hash_pandas_object(keys, index=False).to_numpy()


def _plain(ids: pd.Series) -> Any:
    if isinstance(ids.dtype, pd.CategoricalDtype):
        return pd.Series(_plain(pd.Series(ids.cat.categories))).reindex(ids.cat.codes).array
    if ids.dtype.kind in "biuf":
        return ids.to_numpy(float, na_value=0.0)
    text = ids.astype("string").fillna("").str.strip().str.lower()
    return text.str.removesuffix(".0").str.lstrip("0").array


def _holders(frame: Frame, groups: Sequence[str]) -> pd.DataFrame | None:
    """Each `key` that lies in several partitions, with each `partition`; None if they are many."""
    dask = import_extra("dask", "dask")
    ids = frame[[name for name in frame.columns if str(name) in groups]]
    distinct = dask.delayed(partial(_distinct_keys, groups=groups))
    keys = dask.persist(*map(distinct, ids.to_delayed()))
    most = CUT_PER_PARTITION * frame.npartitions
    n_shares = math.ceil(frame.npartitions / PARTITIONS_PER_SHARE)
    take = dask.delayed(partial(_share, n_shares))
    compare = dask.delayed(_in_several)
    # The first share alone shows that clusters are scattered, if they are.
    found: list[pd.DataFrame] = []
    for shares in ([0], range(1, n_shares)):
        tasks = [compare([take(each, share) for each in keys], most) for share in shares]
        found += dask.compute(*tasks)
        if sum(map(len, found)) > most:
            return None
    return pd.concat(found)


def _distinct_keys(frame: pd.DataFrame, groups: Sequence[str]) -> Array:
    return pd.unique(cluster_keys(frame, groups))


def _share(n_shares: int, keys: Array, share: int) -> Array:
    return keys[keys % n_shares == share]


def _in_several(keys: Sequence[Array], most: int) -> pd.DataFrame:
    partition = np.arange(len(keys)).repeat([len(each) for each in keys])
    pairs = pd.DataFrame({"key": np.concatenate(keys), "partition": partition})
    return pairs[pairs["key"].duplicated(keep=False)].head(most + 1)


def _joined(parts: list[Any], groups: Sequence[str], holders: pd.DataFrame) -> list[Any]:
    """Each cluster that was cut goes to the first partition that has some of it."""
    delayed = import_extra("dask", "dask").delayed
    holders = holders.assign(home=holders.groupby("key")["partition"].transform("min"))
    leaving = holders[holders["partition"] != holders["home"]]
    rows = delayed(partial(_rows, groups=groups))
    pieces = [[part] for part in parts]
    for source, own in leaving.groupby("partition"):
        pieces[source][0] = rows(parts[source], own["key"].to_numpy(), among=False)
        for home, keys in own.groupby("home")["key"]:
            pieces[home].append(rows(parts[source], keys.to_numpy(), among=True))
    concat = delayed(import_extra("dask.dataframe.dispatch", "dask").concat)
    return [concat(each) if len(each) > 1 else each[0] for each in pieces]


def _rows(frame: pd.DataFrame, keys: Array, among: bool, groups: Sequence[str]) -> pd.DataFrame:
    return frame[pd.Index(cluster_keys(frame, groups)).isin(keys) == among]
