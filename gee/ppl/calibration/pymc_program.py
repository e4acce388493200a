"""A PyMC or Bambi model, for the calibration. This module imports PyMC."""

import math
from collections.abc import Collection, Mapping
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.basic import conditional_logp
from pytensor.graph.replace import graph_replace

from gee.base.arrays import Array
from gee.base.errors import DataError, listing
from gee.ppl.binding import SOURCES
from gee.ppl.calibration.adjustment import ADJUSTMENT, Adjustment
from gee.ppl.calibration.graphs import Compiler, along, parameters_of, without_compiling
from gee.ppl.calibration.program import (
    Inputs,
    LogPosterior,
    Observed,
    Program,
    check_terms,
    refuse_discrete,
    refuse_imputation,
)
from gee.ppl.libraries import ACCEPTANCE, Algebra, Run, Tensor
from gee.ppl.quasi.pytensor_op import Uncalibrated

PYTENSOR = Algebra(pt, lambda values, index, count: pt.zeros(count)[index].inc(values))


class PymcProgram(Program):
    def __init__(self, model: pm.Model, as_prior: Collection[str]) -> None:
        if pytensor.config.floatX != "float64":
            raise DataError("calibrate needs double precision. Set pytensor.config.floatX to it.")
        if named := [rv.name for rv in model.basic_RVs if not isinstance(rv, pt.TensorVariable)]:
            raise DataError(
                f"calibrate cannot follow {listing(named)}, from pymc.dims. Use PyMC's usual "
                "distributions, with `dims=`."
            )
        refuse_imputation(rv.name for rv in model.free_RVs)
        refuse_discrete([rv.name for rv in model.free_RVs if _is_discrete(rv)])
        self._model = model
        self._stand_ins = [each for each in model.potentials if _stand_in(each)]
        added = [each for each in model.potentials if each not in self._stand_ins]
        foreign = [each.name for each in added if not hasattr(each.tag, SOURCES)]
        check_terms(as_prior, [rv.name for rv in model.observed_RVs], foreign)
        self._inputs = {
            rv.name: found
            for rv in model.observed_RVs
            if rv.name not in as_prior and (found := parameters_of(rv, model))
        }
        self._corrected = [rv for rv in model.observed_RVs if rv.name in self._inputs]
        others = [rv for rv in model.basic_RVs if rv not in self._corrected]
        self._prior_terms = [*others, *added]

        self.outcomes = []
        for potential in self._stand_ins:
            node = _stand_in(potential)
            outcome = node.op.read()  # Only now, as `pm.set_data` may have changed the data.
            self.outcomes.append(outcome)
            self._inputs[outcome.name] = [outcome.used(pt, node.inputs[0])]
        with without_compiling():
            point = model.initial_point(random_seed=0)
            self.observed = [self._observed(rv) for rv in self._corrected]
        self.sizes = {rv.name: point[model.rvs_to_values[rv].name].size for rv in model.free_RVs}
        shapes = [each.shape for each in self.observed] + [each.shape for each in self.outcomes]
        self._compiler = Compiler(model, point, n_rows=sum(map(math.prod, shapes)))
        self.start = self._compiler.start
        self._check_means()
        self._rows = {rv.name: self._compile_rows(rv) for rv in self._corrected}

    def log_posterior(
        self, theta: Array, weights: tuple[float, float], slopes: list[Array]
    ) -> LogPosterior:
        prior, likelihood, gradient = self._log_posterior(theta, np.array(weights), *slopes)
        return LogPosterior(float(prior), float(likelihood), gradient)

    def inputs(self, theta: Array, direction: Array) -> tuple[Inputs, Inputs]:
        found = iter(self._inputs_and_slopes(theta, direction))
        values = {name: [next(found) for _ in each] for name, each in self._inputs.items()}
        slopes = {name: [next(found) for _ in each] for name, each in self._inputs.items()}
        return values, slopes

    def rows(self, name: str, inputs: list[Array], tangents: list[Array]) -> tuple[Array, Array]:
        return self._rows[name](self.start, *inputs, *tangents)

    def variables(self, theta: Array) -> dict[str, Array]:
        names = [each.name for each in self._model.unobserved_RVs]
        return dict(zip(names, self._variables(theta), strict=True))

    def columns(self) -> Mapping[str, Any]:
        model = self._model
        coords = {name: list(values) for name, values in model.coords.items() if values is not None}
        return coords | {each.name: each.get_value() for each in model.data_vars}

    def adjusted(self, adjustment: Adjustment) -> pm.Model:
        """The model that is sampled. It shares the user's variables, but lists its own terms."""
        # PyMC's own copy refuses a model with initial values.
        model = object.__new__(type(self._model))
        for name, value in vars(self._model).items():
            vars(model)[name] = copy(value) if isinstance(value, list | dict) else value
        for potential in self._stand_ins:
            model.potentials.remove(potential)
            del model.named_vars[potential.name]
        for rv in model.free_RVs:
            model.set_initval(rv, adjustment.start[rv.name])
        total = adjustment.added(PYTENSOR, self._inputs)
        # The observed variables stay in the model, and so count once already.
        total += (adjustment.power - 1) * self._likelihood
        pm.Potential(ADJUSTMENT, total, model=model)
        return model

    def sample(self, adjustment: Adjustment, run: Run, options: dict[str, Any]) -> Any:
        return pm.sample(model=self.adjusted(adjustment), **_settings(run, options))

    def _observed(self, rv: Tensor) -> Observed:
        shape = self._model.rvs_to_values[rv].shape.eval()
        rows = shape[: len(shape) - rv.owner.op.ndim_supp]
        return Observed(rv.name, tuple(rows.tolist()), _is_discrete(rv), self._labels(rv))

    def _labels(self, rv: Tensor) -> pd.Index | None:
        """The coordinates of its rows. If they rise, they may be mere numbers and not an index."""
        dims = self._model.named_vars_to_dims.get(rv.name) or [None]
        labels = pd.Index(self._model.coords.get(dims[0]) or [], tupleize_cols=False)
        return None if labels.is_monotonic_increasing else labels

    def _check_means(self) -> None:
        """A mean that is made of `pm.Data` has no shape until it is worked out."""
        compiler = self._compiler
        for potential, outcome in zip(self._stand_ins, self.outcomes, strict=True):
            (mu,) = _stand_in(potential).inputs
            (shape,) = compiler.compile([], compiler.in_theta([mu.shape]))(self.start)
            outcome.check_mean(tuple(shape.tolist()))

    @cached_property
    def _likelihood(self) -> Tensor:
        return self._model.logp(self._corrected) if self._corrected else pt.zeros(())

    @cached_property
    def _log_posterior(self) -> Any:
        model = self._model
        means = [self._inputs[outcome.name][0] for outcome in self.outcomes]
        parts = [model.logp(self._prior_terms), self._likelihood, *means]
        prior, likelihood, *means = self._compiler.in_theta(parts)
        weights = pt.vector()
        slopes = [pt.vector() for _ in means]
        total = weights[0] * prior + weights[1] * likelihood
        for slope, mu in zip(slopes, means, strict=True):
            total += (slope * mu).sum()
        gradient = pytensor.grad(total, self._compiler.theta)
        return self._compiler.compile([weights, *slopes], [prior, likelihood, gradient])

    @cached_property
    def _inputs_and_slopes(self) -> Any:
        compiler = self._compiler
        values = compiler.in_theta([each for inputs in self._inputs.values() for each in inputs])
        direction = compiler.theta.type()
        slopes = along(values, [compiler.theta], [direction])
        return compiler.compile([direction], [*values, *slopes])

    @cached_property
    def _variables(self) -> Any:
        return self._compiler.compile([], self._compiler.in_theta(self._model.unobserved_RVs))

    def _compile_rows(self, rv: Tensor) -> Any:
        inputs = [each.type() for each in self._inputs[rv.name]]
        tangents = [each.type() for each in inputs]
        replacements = dict(zip(self._inputs[rv.name], inputs, strict=True))
        changed = graph_replace(rv, replacements)
        (changed,) = self._model.replace_rvs_by_values([changed])
        # Unlike `pm.logp`, this simplifies as the model does, and so drops an infinite bound.
        (rows,) = conditional_logp({changed: self._model.rvs_to_values[rv]}).values()
        (rows,) = self._compiler.in_theta([rows])
        slopes = along([rows], inputs, tangents)
        return self._compiler.compile([*inputs, *tangents], [rows, *slopes])


class BambiProgram(PymcProgram):
    """Bambi samples the adjusted model itself, as it undoes its centring in the draws."""

    def __init__(self, model: Any, as_prior: Collection[str]) -> None:
        self._bambi = copy(model)
        self._bambi.build()
        self._data = _rows_used(model)
        super().__init__(self._bambi.backend.model, as_prior)

    def columns(self) -> Mapping[str, Any]:
        return dict(self._data.items())

    def _labels(self, rv: Tensor) -> pd.Index:
        return self._data.index

    def sample(self, adjustment: Adjustment, run: Run, options: dict[str, Any]) -> Any:
        self._bambi.backend.model = self.adjusted(adjustment)
        return self._bambi.fit(**_settings(run, options))


def _rows_used(model: Any) -> pd.DataFrame:
    """Bambi keeps the whole table, also where it drops incomplete rows."""
    from formulae import model_description

    variables = model_description(model.formula.main).var_names
    return model.data.dropna(subset=model.data.columns.intersection(list(variables)))


def _settings(run: Run, options: dict[str, Any]) -> dict[str, Any]:
    own = {"draws": run.draws, "tune": run.warmup, "chains": run.chains, "random_seed": run.seed}
    tuning = {} if options.keys() & {"step", "nuts"} else {"target_accept": ACCEPTANCE}
    return own | tuning | {"progressbar": run.progress} | options


def _is_discrete(rv: Tensor) -> bool:
    return not rv.dtype.startswith("float")


def _stand_in(potential: Tensor) -> Any:
    """The node that holds a quasi-likelihood, if the potential is one."""
    node = potential.owner
    return node if node and isinstance(node.op, Uncalibrated) else None
