"""The family and link that the user named."""

from gee.base.errors import DataError, listing
from gee.base.options import choose
from gee.families.links import Link, as_link
from gee.families.multinomial import Multinomial, Nominal, Ordinal
from gee.families.scalar import (
    Binomial,
    Family,
    Gaussian,
    InverseGaussian,
    NegativeBinomial,
    Tweedie,
)

AnyFamily = Family | Multinomial
_BUILT_IN: tuple[AnyFamily, ...] = (
    Gaussian(),
    Binomial(),
    Tweedie(1),
    Tweedie(2),
    InverseGaussian(3),
    NegativeBinomial(),
    Ordinal(),
    Nominal(),
)
FAMILIES = {family.name: family for family in _BUILT_IN}


def family_and_link(family: str | AnyFamily, link: str | Link | None) -> tuple[AnyFamily, Link]:
    """The objects for these names, with the family's usual link by default."""
    if not isinstance(family, Family | Multinomial):
        family = FAMILIES[choose("family", family, FAMILIES)]
    link = as_link(family.default_link if link is None else link)
    if isinstance(family, Multinomial):
        own = isinstance(family, Ordinal) and link.limits == (0, 1)
        if not own and link.name not in family.links:
            raise DataError(
                f"The {family.name} family takes the links {listing(family.links)}, "
                f"not {link.name!r}."
            )
    return family, link
