"""A term that is added to the score."""

from dataclasses import dataclass, replace

import numpy as np

from gee.base.arrays import Array, gram, inverse_root
from gee.base.parts import Parts
from gee.data.blocks import Block
from gee.families.names import AnyFamily
from gee.families.scalar import Family
from gee.marginal.covariance import WorkingCovariance
from gee.marginal.derivatives import standardized
from gee.marginal.mean import Mean
from gee.marginal.state import Point

STEP = 1e-4


@dataclass(frozen=True)
class Penalty:
    """None at all. One that is `active` keeps every estimate finite."""

    name = "none"
    active = False

    def applies_to(self, family: AnyFamily) -> bool:
        return True

    def score(
        self,
        mean: Mean,
        covariance: WorkingCovariance,
        blocks: Parts[Block],
        point: Point,
        information: Array,
    ) -> tuple[Array, Array]:
        """The term, and about minus its derivative."""
        return np.zeros(len(information)), np.zeros_like(information)

    def floor(self, model_based: Array, dispersion: float, fixed: bool) -> Array | None:
        """The least credible covariance of the penalised estimate."""
        return None


class Firth(Penalty):
    """The gradient of ½ log det of the information, with α held, and φ at 1 unless it is fixed."""

    name = "Firth"
    active = True

    def applies_to(self, family: AnyFamily) -> bool:
        return isinstance(family, Family) and family.closed and bool(np.isfinite(family.bounds[0]))

    def score(
        self,
        mean: Mean,
        covariance: WorkingCovariance,
        blocks: Parts[Block],
        point: Point,
        information: Array,
    ) -> tuple[Array, Array]:
        try:
            root = inverse_root(information)
        except np.linalg.LinAlgError:
            return np.full(len(information), np.nan), information

        def one_block(block: Block) -> tuple[Array, Array]:
            rows = standardized(mean, covariance, block, point)
            rotated = root @ rows.x
            solved = covariance.solve(rotated * rows.scale, block, point)
            hat = np.einsum("pn,pn->n", rotated, solved)
            # With its leverage held, a row's term still moves with η. Where the leverage is 1, as
            # at a site of one patient, that doubles the curvature, and plain steps never settle.
            offset = np.full(len(hat), STEP) + (0 if block.offset is None else block.offset)
            ahead = standardized(mean, covariance, replace(block, offset=offset), point)
            bend = (rows.scale_slope - ahead.scale_slope * rows.scale / ahead.scale) / STEP
            weights = np.nan_to_num(hat * bend, posinf=0).clip(min=0)
            return np.dot(rows.x, hat * rows.scale_slope), gram(rows.x * np.sqrt(weights))

        score, curvature = blocks.total(one_block)
        dispersion = covariance.fixed_dispersion or 1.0
        return dispersion * score, dispersion * curvature

    def floor(self, model_based: Array, dispersion: float, fixed: bool) -> Array:
        # A separated term's residuals are all alike, which shrinks both the sandwich and φ.
        return model_based if fixed else model_based * max(1, 1 / dispersion)


PENALTIES = {"firth": Firth()}
