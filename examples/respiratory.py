"""Odds ratios from a trial with a binary outcome at four visits, written to odds_ratios.csv."""

import gee

data = gee.datasets.load("respiratory")
result = gee.fit(
    "outcome ~ treat + baseline",
    data,
    groups="subject",
    time="visit",
    family="binomial",
    corr="ar1",
)
print(result.summary(exponentiate=True))
result.export("odds_ratios.csv", exponentiate=True)
