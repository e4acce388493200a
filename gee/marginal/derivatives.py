"""Exact derivatives in η of one number a row, once it is standardised."""

from typing import NamedTuple

from gee.base.arrays import Array
from gee.data.blocks import Block
from gee.marginal.covariance import WorkingCovariance
from gee.marginal.mean import Mean
from gee.marginal.scalar_covariance import ScalarCovariance
from gee.marginal.scalar_mean import ScalarMean
from gee.marginal.state import Point


class Standardized(NamedTuple):
    """The design, its factor s = μ′√(w/v), the Pearson residuals, and the slopes of those two."""

    x: Array
    scale: Array
    residuals: Array
    scale_slope: Array
    residual_slope: Array


def standardized(
    mean: Mean, covariance: WorkingCovariance, block: Block, point: Point
) -> Standardized:
    assert isinstance(mean, ScalarMean) and isinstance(covariance, ScalarCovariance)
    fitted = mean.in_block(block, point.theta)
    family = covariance.variance.at(point.variance)
    factor = covariance.root_precision(fitted, block, point)
    residuals = (block.y - fitted.mu) * factor
    scale = factor * fitted.slopes
    log_sd_slope = (
        fitted.slopes * family.variance_slope(fitted.mu) / (2 * family.variance(fitted.mu))
    )
    return Standardized(
        fitted.x,
        scale,
        residuals,
        scale_slope=factor * mean.curvature(fitted) - scale * log_sd_slope,
        residual_slope=-scale - residuals * log_sd_slope,
    )
