"""The directions in which a sandwich can be measured, and the equation along them.

It cannot be measured where one cluster decides alone; where the likelihood is flat or hollow, as
for the df of a t distribution on normal data; or where an outcome is separated, and leaves no
residuals. Those directions keep only the tempered likelihood, and so the largest design effect.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import null_space

from gee.base.arrays import Array, gram
from gee.base.errors import DataError, show
from gee.ppl.calibration.solution import LinearSolution, Local, at_maximum
from gee.ppl.calibration.terms import Term

NO_SCORE = 1e-9  # As a share of the largest.
ALONE = 1 - 1e-8  # A cluster's share of the squared scores in a direction.
MOST_ALONE = 0.25  # The share of clusters that may each decide a direction.
STEEP = 100  # A curvature, as a multiple of the squared scores.
MAX_PASSES = 4
CANCELLED = 0.5  # A curvature below this share of the clusters' absolute ones is noise.
SEPARATED = 0.1  # Separation leaves less in the squared scores, as a share of their curvature.
NO_RESIDUALS = 1e-6  # As that share.
ONE_SIDED = 0.5  # (Σs)²/Σs² is at least 1 for scores of one sign, and 0 at a maximum.


@dataclass(frozen=True, eq=False)
class Directions:
    """Moves along the axes, as columns of about one model-based standard error.

    Attributes:
        coordinates: From a move along the axes to the coordinates of `measured`, in which the
            curvature is I. It is zero for the `unmeasured` ones.
        step: Newton's, from the pilot towards the likelihood's maximum, in those coordinates.
        solution: The equation at that maximum, scaled to have the same curvature.
    """

    measured: Array
    unmeasured: Array
    coordinates: Array
    step: Array
    solution: LinearSolution


def find_directions(terms: Sequence[Term], labels: pd.Index, owners: Array) -> Directions:
    """`owners` names the variable of each axis."""
    along_axes = [term.scores(np.eye(len(owners))) for term in terms]
    basis, lengths = _unit_scores(np.hstack(along_axes))
    rows = [basis.T @ each for each in along_axes]
    alone, n_alone = _decided_alone(terms, rows)
    if n_alone > MOST_ALONE * len(labels):
        loadings = np.linalg.norm(lengths[:, None] * basis @ alone, axis=1)
        raise _latent_error(str(pd.Series(loadings).groupby(owners).sum().idxmax()))
    change, curvatures = _balanced_curvatures(terms, basis)
    basis = basis @ change
    alone = np.linalg.solve(change, alone)
    pairs = zip(terms, rows, strict=True)
    scores = np.sum([term.members @ each.T for term, each in pairs], axis=0) @ change
    total = curvatures.sum(axis=0)

    kept = null_space(alone.T @ total) if alone.size else np.eye(len(total))
    kept, flat = _split_off_flat(kept, curvatures)
    separated = kept[:, :0]
    if kept.size and any(term.discrete for term in terms):
        step = basis @ kept @ kept.T @ scores.sum(axis=0)
        later = np.hstack([term.shifted(step).scores(basis @ kept) for term in terms])
        kept, separated = _split_off_separated(kept, later)
    if not kept.size:
        raise DataError(
            "The clusters cannot measure the uncertainty of any variable, as when the outcome is "
            "constant or predicted perfectly. Check the outcome and `groups`."
        )
    measured = basis @ kept
    coordinates = kept.T @ total @ np.linalg.pinv(lengths[:, None] * basis) * lengths
    of_dispersions = [axis for term in terms for axis in term.dispersion_axes()]
    mean_moves = np.delete(coordinates, of_dispersions, axis=1)
    at_pilot = Local(scores @ kept, kept.T @ curvatures @ kept, mean_moves)
    n_obs = sum(each.shape[1] for each in rows)
    working_noise = max(term.working_noise for term in terms)
    return Directions(
        measured=measured,
        unmeasured=basis @ np.hstack([alone, flat, separated]),
        coordinates=coordinates,
        step=at_pilot.step,
        solution=LinearSolution(
            at_maximum(terms, measured, at_pilot), labels, n_obs, working_noise
        ),
    )


def _balanced_curvatures(terms: Sequence[Term], basis: Array) -> tuple[Array, Array]:
    """A change of the basis in which no curvature is steep, and the clusters' curvatures in it.

    A separated direction has next to no score, so a unit of it is very long. Unless it is
    shortened, the error in its curvature swamps that of the others.
    """
    change = np.eye(basis.shape[1])
    for count in range(1, MAX_PASSES + 1):
        curvatures = np.sum([term.curvatures(basis @ change) for term in terms], axis=0)
        if not np.isfinite(curvatures).all():
            raise DataError(
                "The likelihood has no finite curvature at the posterior mode, as where the range "
                "of an outcome depends on a variable. Use a distribution with a fixed range."
            )
        values, vectors = np.linalg.eigh(curvatures.sum(axis=0))
        if values[-1] < STEEP or count == MAX_PASSES:
            break
        change = change @ vectors / np.sqrt(np.maximum(np.abs(values), 1))
    return change, curvatures


def _latent_error(name: str) -> DataError:
    return DataError(
        f"{show(name)} has values that belong to single clusters, as "
        "a random effect has, and no sandwich can measure those. Remove it: the correction "
        "allows for the clusters, and the other variables become population averages."
    )


def _unit_scores(scores: Array) -> tuple[Array, Array]:
    """Directions along which the rows' scores are orthonormal, and their length along each axis."""
    if not np.isfinite(scores).all():
        raise DataError(
            "The likelihood has no finite score at the posterior mode. Check for means on the "
            "edge of their range."
        )
    lengths = np.linalg.norm(scores, axis=1)
    lengths[lengths == 0] = 1
    vectors, spreads, _ = np.linalg.svd(scores / lengths[:, None], full_matrices=False)
    seen = spreads > NO_SCORE * spreads[0]
    return vectors[:, seen] / spreads[seen] / lengths[:, None], lengths


def _decided_alone(terms: Sequence[Term], rows: Sequence[Array]) -> tuple[Array, int]:
    """The directions in which only one cluster has any score, and how many clusters have one."""
    pairs = list(zip(terms, rows, strict=True))
    traces = np.sum([term.members @ np.square(each).sum(axis=0) for term, each in pairs], axis=0)
    found = [np.empty((len(rows[0]), 0))]
    for cluster in np.flatnonzero(traces > ALONE):
        own = np.hstack([each[:, term.members[[cluster]].indices] for term, each in pairs])
        vectors, spreads, _ = np.linalg.svd(own, full_matrices=False)
        if spreads[0] ** 2 > ALONE:
            found.append(vectors[:, spreads**2 > ALONE])
    return np.hstack(found), len(found) - 1


def _split_off_separated(space: Array, scores: Array) -> tuple[Array, Array]:
    """The directions of `space` with residuals, and the others. `scores` follow a Newton step.

    Small scores alone are no sign: a Poisson likelihood for a common binary outcome has them too.
    But there the step leaves them in balance, and under separation they still pull one way.
    """
    shares, vectors = np.linalg.eigh(gram(scores))
    small = shares < SEPARATED
    pulls = vectors[:, small].T @ scores.sum(axis=1)
    if shares[0] > NO_RESIDUALS and (pulls**2 / shares[small]).sum() < ONE_SIDED:
        small[:] = False
    return space @ vectors[:, ~small], space @ vectors[:, small]


def _split_off_flat(space: Array, curvatures: Array) -> tuple[Array, Array]:
    """The directions of `space` with a clear curvature, scaled to make it 1, and the others."""
    values, vectors = np.linalg.eigh(space.T @ curvatures.sum(axis=0) @ space)
    directions = space @ vectors
    each_cluster = np.einsum("kij,ij->kj", curvatures @ directions, directions)
    clear = values > CANCELLED * np.abs(each_cluster).sum(axis=0)
    return directions[:, clear] / np.sqrt(values[clear]), directions[:, ~clear]
