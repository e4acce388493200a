"""Central posterior intervals, for a truth that is drawn from the prior."""

from functools import partial

from ..runner import Study
from .density import adjusters, posterior, random_walk

TITLE = "Posterior intervals"


def density(name, design, build, corr, sizes):
    return Study(name, design, partial(posterior, build=build, corr=corr), sizes, 1000)


def calibrate(name, design, model, sizes, runs, quasi=False):
    def run(rngs, size):
        from .routes import calibrated  # Only these studies need NumPyro.

        return calibrated(rngs, size, model, quasi)

    return Study(name, design, run, sizes, runs, batched=True)


STUDIES = [
    density("density", "tight priors on 10 adjusters", adjusters, "exchangeable", (20, 200)),
    density("density-walk", "a random walk over 10 visits", random_walk, "ar1", (30, 200)),
    calibrate("calibrate", "normal, unequal clusters", "unequal_clusters", (12, 40), 1000),
    calibrate("calibrate-binary", "four visits", "logistic", (20, 100), 1000),
    calibrate("calibrate-counts", "Poisson, on overdispersed counts", "counts", (20, 100), 1000),
    calibrate("calibrate-horseshoe", "30 adjusters", "horseshoe", (40, 100), 200),
    calibrate("quasi-emax", "`quasi_likelihood`", "emax", (20, 100), 500, quasi=True),
    calibrate(
        "quasi-walk",
        "the same, with a wrong correlation",
        "random_walk",
        (30, 100),
        500,
        quasi=True,
    ),
]
