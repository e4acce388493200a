"""Other ways to write a fit, which must give the same answers."""

from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd

import gee
from composition.calls import LEAVING, TERMS, call_for


def disguised(call):
    """Rows in another order, other ids and units, and a cluster that has no x."""
    data = call.data
    lost = data[data["id"] == 0].assign(id=999, person=lambda d: d["person"] + 999, x=np.nan)
    data = pd.concat([data, lost.set_axis(lost.index + 10_000)]).sample(frac=1, random_state=0)
    if call.has("strata", "history", "propensity", "att", *LEAVING):
        data = data[data["id"] != 999]  # It would count in the design, or in the weights' model.
    # Resamples and allocations follow the order of the ids, which these keep.
    labels = data["id"].map("c{:03}".format)
    ids = dict(zip(labels, data["id"], strict=True))
    if call.has("crossed"):
        pairs = zip(labels, data["id"], data["doctor"], strict=True)
        ids = {(label, doctor): (own, doctor) for label, own, doctor in pairs}
    data = data.assign(id=labels, x=data["x"] * 1000, z=data["z"] * 100, stratum=-data["stratum"])
    if call.has("probability", "att"):
        data["u"] *= 1000
    return replace(call, data=data, unit=1000, ids=ids)


def repeated(call):
    data = call.data
    copies = [
        data[data["copies"] > copy].eval(f"id = id + {1000 * copy}").rename(lambda i: i + 1000 * copy)
        for copy in range(3)
    ]
    return replace(call.without("weights", "weight_kind"), data=pd.concat(copies))


def with_dummies(call):
    return replace(call, formula=call.formula.replace("| site + year", "+ site + C(year)"))


def as_linear(call):
    linear = call_for(call.features - {"curve"})
    return replace(linear, data=call.data)


def with_offset_in_formula(call):
    code = "o" if call.has("offset") else "log(days)"
    formula = call.formula.replace(TERMS, f"{TERMS} + offset({code})")
    return replace(call.without("offset", "exposure"), formula=formula)


def on_dask(call):
    return replace(call, data=dd.from_pandas(call.data, npartitions=2))


def with_constant_dispersion(call):
    return call.without(dispersion="~ 1")


def with_weights_of_one(call):
    return call.without(weights=np.ones(len(call.data)), weight_kind="frequency")


def as_array(call):
    named = {"weights", "strata", "offset", "exposure"}
    return call.without(**{k: call.data[v].to_numpy() for k, v in call.options.items() if k in named and isinstance(v,str)})
