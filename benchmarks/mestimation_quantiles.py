"""Time median regression by `gee.mestimate` and by statsmodels' `QuantReg`, with standard errors.

    python benchmarks/mestimation_quantiles.py [rows ...]

A plain fit is `gee.fit` of the same mean. The gap is the largest between the two estimates.
"""

import sys
from time import process_time

import numpy as np
from statsmodels.regression.quantile_regression import QuantReg

import gee


def psi(theta, data):
    return (data["x"].T * (0.5 - (data["y"] <= data["x"] @ theta))).T


def timed(fits, repeats):
    """Each fit's best time in ms, from alternating runs."""
    best = np.full(len(fits), np.inf)
    for _ in range(repeats):
        for index, fit in enumerate(fits):
            started = process_time()
            fit()
            best[index] = min(best[index], 1e3 * (process_time() - started))
    return best


def compare(rows, width):
    rng = np.random.default_rng(1)
    x = np.asfortranarray(np.column_stack([np.ones(rows), rng.normal(size=(rows, width - 1))]))
    y = x.sum(axis=1) + rng.standard_t(3, rows)
    columns = {f"x{index}": x[:, index] for index in range(1, width)}

    def ours():
        return gee.mestimate(psi, {"x": x, "y": y}, {"b": np.zeros(width)})

    def theirs():
        return QuantReg(y, x).fit(0.5)

    def plain():
        return gee.fit("y ~ " + " + ".join(columns), columns | {"y": y}, groups=None)

    own, other, one_fit = timed([ours, theirs, plain], 10 if rows < 10_000 else 3)
    gap = np.abs(ours().params.values - theirs().params).max()
    print(
        f"| {rows:,} | {width} | {own:,.0f} | {other:,.0f} | {other / own:.1f} "
        f"| {own / one_fit:.1f} | {gap:.0e} |"
    )


def main(sizes):
    print("| Rows | Terms | gee (ms) | QuantReg (ms) | Ratio | In plain fits | Gap |")
    print("|--:" * 7 + "|")
    for rows in sizes:
        for width in (3, 10):
            compare(rows, width)


if __name__ == "__main__":
    main([int(rows) for rows in sys.argv[1:]] or [500, 100_000])
