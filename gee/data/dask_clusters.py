"""Partitions of a Dask frame that each hold whole clusters, moving as few rows as it takes."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.options import import_extra
from gee.base.parts import Parts
from gee.columns.column import in_days, is_date, read_column
from gee.columns.frames import Frame, get_column, is_dask
from gee.columns.guesses.spellings import fold_all
from gee.columns.labels import Labels
from gee.data.dask_parts import DaskParts
from gee.data.dask_storage import OnDisk, unmapped
from gee.data.recipe import Recipe

KEY = "(cluster key)"
KEYS_PER_SHARE = 2_000_000  # The keys are compared a share at a time, so that no task holds all.
CUT_PER_PARTITION = 2  # A table that is sorted by cluster is cut through one at each end.
NUMBER = r"-?0*[0-9]{1,15}(\.[0-9]+)?"  # As text, with no more digits than a float tells apart.
NO_KEYS = np.empty(0, np.uint64)


def partitions(frame: Frame, recipe: Recipe) -> Parts[pd.DataFrame]:
    """A frame as parts that each hold whole clusters.

    Rows are shuffled only if more than a few clusters lie in several.
    """
    if not is_dask(frame):
        return Parts([frame])
    groups = recipe.groups
    frame = frame[[name for name in frame.columns if str(name) in recipe.sources]]
    # Ids are read from the stored rows. Dask may cut a second read, or one of fewer columns, in
    # other places.
    parts = _stored(frame)
    if not groups or len(parts.items) == 1:
        return parts
    holders = _holders(parts, groups)
    if holders is not None:
        return _joined(parts, groups, holders)
    del parts  # Free the disk for the shuffle.
    keyed = frame.map_partitions(lambda part: part.assign(**{KEY: cluster_keys(part, groups)}))
    return _stored(keyed.shuffle(KEY).drop(columns=KEY))


def _stored(frame: Frame) -> DaskParts[pd.DataFrame]:
    listed = import_extra("dask", "dask").delayed(_listed)
    return DaskParts(map(listed, frame.to_delayed())).keep()


def _listed(frame: pd.DataFrame) -> list[pd.DataFrame]:
    return [frame] if len(frame) else []


def cluster_keys(frame: pd.DataFrame, groups: Sequence[str]) -> Array:
    """A hash that is equal for 1, 1.0 and "1", and for ids that the fit refuses as nearly equal.

    It depends on nothing else in the partition, as each file may have been read as another type.
    """
    keys = pd.DataFrame({name: _id_keys(get_column(frame, name)) for name in groups})
    return pd.util.hash_pandas_object(keys, index=False).to_numpy()


def _id_keys(ids: pd.Series) -> Array:
    values, missing = read_column(ids, sort=False)
    if isinstance(values, Labels):
        keys = np.append(_level_keys(values.levels), np.uint64(0))[values.codes]
    else:
        keys = _number_keys(in_days(values) if is_date(values) else values)
    return keys if missing is None else np.where(missing, np.uint64(0), keys)


def _number_keys(numbers: Array) -> Array:
    return pd.util.hash_array(numbers.astype(float) + 0.0)  # The sum turns −0 into 0.


def _level_keys(levels: pd.Index) -> Array:
    if levels.dtype.kind in "biufmM":
        return _id_keys(pd.Series(levels))
    text = pd.Series(fold_all(levels.to_flat_index().astype("string")))
    keys = pd.util.hash_array(text.str.removesuffix(".0").str.lstrip("0").to_numpy(object))
    is_number = text.str.fullmatch(NUMBER).to_numpy(bool)
    keys[is_number] = _number_keys(text[is_number].astype(float).to_numpy())
    return keys


def _holders(parts: DaskParts[pd.DataFrame], groups: Sequence[str]) -> pd.DataFrame | None:
    """Each `key` that lies in several partitions, with each `partition`; None if they are many."""
    dask = import_extra("dask", "dask")
    keys = dask.persist(*parts.tasks(partial(_distinct_keys, groups=groups)))
    n_keys = sum(dask.compute(*map(dask.delayed(len), keys)))
    n_shares = max(1, math.ceil(n_keys / KEYS_PER_SHARE))
    most = CUT_PER_PARTITION * len(keys)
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


def _distinct_keys(frames: Iterable[pd.DataFrame], groups: Sequence[str]) -> Array:
    return pd.unique(np.concatenate([NO_KEYS, *(cluster_keys(each, groups) for each in frames)]))


def _share(n_shares: int, keys: Array, share: int) -> Array:
    return keys[keys % n_shares == share]


def _in_several(keys: Sequence[Array], most: int) -> pd.DataFrame:
    partition = np.arange(len(keys)).repeat([len(each) for each in keys])
    pairs = pd.DataFrame({"key": np.concatenate(keys), "partition": partition})
    return pairs[pairs["key"].duplicated(keep=False)].head(most + 1)


def _joined(
    parts: DaskParts[pd.DataFrame], groups: Sequence[str], holders: pd.DataFrame
) -> DaskParts[pd.DataFrame]:
    """Each cluster that was cut goes to the first partition that has some of it."""
    dask = import_extra("dask", "dask")
    holders = holders.assign(home=holders.groupby("key")["partition"].transform("min"))
    moves = holders[holders["partition"] != holders["home"]]
    leaving = {source: keys.to_numpy() for source, keys in moves.groupby("partition")["key"]}
    arriving = defaultdict(list)
    send = dask.delayed(partial(_send, groups))
    for (source, home), keys in moves.groupby(["partition", "home"])["key"]:
        arriving[home].append(send(parts.items[source], keys.to_numpy()))

    exchange = dask.delayed(partial(_exchange, groups))
    items = list(parts.items)
    for changed in {*leaving, *arriving}:
        items[changed] = exchange(items[changed], leaving.get(changed, NO_KEYS), *arriving[changed])
    return DaskParts(dask.persist(*items))


def _send(groups: Sequence[str], stored: OnDisk, keys: Array) -> pd.DataFrame:
    (frame,) = stored
    return unmapped(frame[_is_among(frame, groups, keys)])


def _exchange(
    groups: Sequence[str], stored: OnDisk, leaving: Array, *arriving: pd.DataFrame
) -> OnDisk:
    (frame,) = stored
    staying = frame[~_is_among(frame, groups, leaving)]
    concat = import_extra("dask.dataframe.dispatch", "dask").concat  # It unites categories.
    return OnDisk(_listed(concat([staying, *arriving])))


def _is_among(frame: pd.DataFrame, groups: Sequence[str], keys: Array) -> Array:
    return pd.Index(cluster_keys(frame, groups)).isin(keys)
