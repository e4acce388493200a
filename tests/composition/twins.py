"""Other ways to write a fit, which must give the same answers."""

import pickle
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import dask.dataframe as dd
import numpy as np
import pandas as pd

from composition.calls import CURVE_TERMS, ESTIMATED, GROUPS, LEAVING, TERMS, call_for

COLUMNS = ("groups", "weights", "strata", "offset", "exposure")


def disguised(call):
    """Rows in another order, other ids and units, and a cluster that has no x."""
    data = call.data
    # That cluster would count in a survey's design, or in the weights' model.
    if not call.has("strata", *ESTIMATED, *LEAVING):
        lost = data[data["id"] == 0].assign(id=999, x=np.nan)
        data = pd.concat([data, lost.set_axis(lost.index + 10_000)])
    # Without groups, resamples follow the order of the rows.
    if not {"no groups", "bootstrap"} <= call.features:
        data = data.sample(frac=1, random_state=0)
    # With groups, they and allocations follow the order of the ids, which these keep.
    labels = data["id"].map("c{:03}".format)
    ids = dict(zip(labels, data["id"], strict=True))
    if call.has("crossed"):
        pairs = zip(labels, data["id"], data["doctor"], strict=True)
        ids = {(label, doctor): (own, doctor) for label, own, doctor in pairs}
    data = data.assign(id=labels, x=data["x"] * 1000, z=data["z"] * 100)
    if call.has("probability", "att"):
        data["u"] *= 1000
    return replace(call, data=data, unit=1000, ids=ids)


def repeated(call):
    """Frequency weights as copies of the clusters."""
    copies = []
    for copy in range(3):
        rows = call.data[call.data["copies"] > copy]
        copies.append(rows.assign(id=rows["id"] + 1000 * copy).set_axis(rows.index + 1000 * copy))
    return replace(call.without("weights", "weight_kind"), data=pd.concat(copies))


def with_dummies(call):
    if call.has("md", "jackknife", "bootstrap") and "df" not in call.options:
        # The usual K − p does not count absorbed effects, or the intercept among them.
        clusters = len(call.data) if call.has("no groups") else call.data["id"].nunique()
        call = call.without(df=clusters - len(CURVE_TERMS) + 1)
    return replace(call, formula=call.formula.replace("| site + year", "+ site + C(year)"))


def as_linear(call):
    return replace(call_for(call.features - {"curve"}), data=call.data)


def with_offset_in_formula(call):
    code = "o" if call.has("offset") else "log(days)"
    formula = call.formula.replace(TERMS, f"{TERMS} + offset({code})")
    return replace(call.without("offset", "exposure"), formula=formula)


def on_dask(call):
    return replace(call, data=dd.from_pandas(call.data, npartitions=2))


def with_constant_dispersion(call):
    return call.without(dispersion="~ 1")


def with_frequencies_of_one(call):
    return call.without(weights=np.ones(len(call.data)), weight_kind="frequency")


def with_arrays(call):
    """Each column that an argument names, as its values."""
    given = {name: call.options.get(name) for name in COLUMNS}
    names = {argument: name for argument, name in given.items() if isinstance(name, str)}
    return call.without(**{argument: call.data[name].values for argument, name in names.items()})


def with_cov_afterwards(call):
    later = {"cov", "df", "replicates", "seed"} & set(call.options)

    def fit(*arguments, **options):
        result = pickle.loads(pickle.dumps(call.function(*arguments, **options)))
        return result.with_cov(**{"cov": "auto"} | {name: call.options[name] for name in later})

    return replace(call.without(*later), function=fit)


@dataclass(frozen=True)
class Twin:
    """One of the functions above.

    Attributes:
        needs: The features of which a fit must have one, if any.
        unless: Those under which the twin is another analysis.
        replaces: Whether it does without the feature that it needs.
        brings: A feature that it adds, and whose refusals it shares.
        differ: The answers that it changes by their definition.
    """

    rewrite: Callable
    needs: Collection = ()
    unless: Collection = ()
    replaces: bool = False
    brings: Collection = ()
    differ: Collection = ()

    @property
    def name(self):
        return self.rewrite.__name__

    def applies(self, case):
        return case.isdisjoint(self.unless) and not (self.needs and case.isdisjoint(self.needs))

    def features(self, case):
        """As the table of refusals names them."""
        kept = case - set(self.needs) if self.replaces else case
        return kept | {self.name, *self.brings}


DISGUISED = Twin(disguised)
TWINS = [
    DISGUISED,
    Twin(repeated, needs={"frequency"}, unless={"bootstrap"}, replaces=True),
    Twin(
        with_dummies,
        needs={"absorbed"},
        replaces=True,
        unless={"cov=df", "df=clusters"},  # These count the terms.
        differ={"scores", "influence", "predict", "pool"},
    ),
    # A curve has no link on whose scale to average.
    Twin(as_linear, needs={"curve"}, replaces=True, differ={"grid"}),
    Twin(with_offset_in_formula, needs=GROUPS["offset"]),
    Twin(on_dask),
    Twin(
        with_constant_dispersion,
        # Without a formula, φ and α take a subject's weight for a precision.
        unless={"by subject", *GROUPS["dispersion"]},
        brings={"modelled"},
    ),
    Twin(with_frequencies_of_one, unless=GROUPS["weights"], brings={"frequency"}),
    Twin(with_arrays, needs={"strata", "unstated", "precision", "probability", "frequency"}),
    Twin(with_cov_afterwards, needs={*GROUPS["cov"], *GROUPS["df"]}),
]
