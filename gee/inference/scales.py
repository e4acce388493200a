"""Intervals that are formed on a different scale for each estimate."""

from collections.abc import Callable, Sequence

import numpy as np

from gee.base.arrays import Array
from gee.families.links import Link


class Range(Link):
    """A scale that only keeps a parameter's interval within `limits`.

    If the parameter can be zero, that is zero here too. Otherwise there is no null to test.
    """

    @property
    def has_null(self) -> bool:
        return self.limits[0] < 0 < self.limits[1]


class MixedScale(Link):
    """One link for each position along the last axis."""

    def __init__(self, links: Sequence[Link]) -> None:
        self.links = list(links)
        self.name = " or ".join(dict.fromkeys(link.name for link in links))
        self.limits = tuple(np.transpose([link.limits for link in links]))

    def link(self, mu: Array) -> Array:
        return self._each(lambda link, where: link.link(mu[..., where]), mu)

    def inverse(self, eta: Array) -> Array:
        return self._each(lambda link, where: link.inverse(eta[..., where]), eta)

    def derivative(self, eta: Array, mu: Array) -> Array:
        return self._each(lambda link, where: link.derivative(eta[..., where], mu[..., where]), eta)

    def _each(self, function: Callable[[Link, Array], Array], like: Array) -> Array:
        result = np.empty(like.shape)
        for link in dict.fromkeys(self.links):
            where = np.flatnonzero([each is link for each in self.links])
            result[..., where] = function(link, where)
        return result


def scale_of(links: Sequence[Link]) -> Link:
    """The scale of estimates that have these links."""
    return links[0] if all(link is links[0] for link in links) else MixedScale(links)


def without_null(scale: Link, count: int) -> Array:
    """Which estimates, such as a standard deviation, have no value that means no effect."""
    if not isinstance(scale, Range | MixedScale):
        return np.zeros(count, bool)
    links = links_of(scale, count)
    return np.array([isinstance(link, Range) and not link.has_null for link in links])


def links_of(scale: Link, count: int) -> list[Link]:
    """The inverse of `scale_of`."""
    return scale.links if isinstance(scale, MixedScale) else [scale] * count
