"""Predictions for each data set of a result, pooled and labelled."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gee.base.arrays import Array
from gee.base.cores import borrow_cores
from gee.base.errors import DataError
from gee.base.options import choose
from gee.data.new_rows import read_new_rows
from gee.inference.regression import means_of
from gee.inference.response import SCALES
from gee.results.labels import CATEGORY
from gee.results.record import Record
from gee.results.traces import Draws, draws_as_rows, label_draws

COLUMNS = ["estimate", "std_error", "conf_low", "conf_high"]


def predictions(
    record: Record,
    newdata: Any,
    scale: str,
    level: float,
    overrides: Mapping[str, Any],
    draws: Draws,
) -> pd.DataFrame | xr.Dataset:
    scale = choose("scale", scale, SCALES)
    models = [model.on(scale) for model in record.regressions()]
    if newdata is None and record.pooling:
        raise DataError("Each imputed data set has its own rows. Pass `newdata`.")
    samples = []
    for model in models:
        if newdata is not None:
            model.require_rowwise("on new data")
        samples.append(read_new_rows(newdata, model.selection, model.response.design, **overrides))
    sample = samples[0]
    categories = models[0].response.categories
    index = (models[0].selection.given if newdata is None else sample.frame).index
    count = len(index)
    with borrow_cores(), np.errstate(all="ignore"):
        if draws is not None:
            models[0].require_coefficients("draws=")
            shape, betas = draws_as_rows(draws, record.names)
            means = sample.spread(means_of(models[0].response, sample, betas))[..., :count]
            return _label_draws(means.reshape(*shape, *means.shape[1:]), index, categories)
        parts = [model.predict(each) for model, each in zip(models, samples, strict=True)]
        if record.pooling:
            columns = record.pooling.pool_each(parts, level)
        else:
            columns = np.array([parts[0].values, parts[0].se, *parts[0].interval(level)])
    columns = columns.reshape(len(COLUMNS), sample.size, len(categories) or 1).swapaxes(1, 2)
    rows = sample.spread(columns)[..., :count].T.reshape(-1, len(COLUMNS))
    table = pd.DataFrame(rows, index.repeat(len(categories)) if categories else index, COLUMNS)
    if categories:
        table.insert(0, CATEGORY, categories * count)
    return table


def _label_draws(values: Array, index: pd.Index, categories: Sequence[Any]) -> xr.Dataset:
    if not categories:
        return label_draws(values[:, :, 0], index.to_flat_index(), "row")
    each = [label_draws(part, index.to_flat_index(), "row") for part in np.moveaxis(values, 2, 0)]
    return xr.concat(each, pd.Index(categories, name=CATEGORY)).transpose(..., CATEGORY)
