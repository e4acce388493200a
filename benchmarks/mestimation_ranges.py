"""Coverage of `mle`'s 95% intervals for bounded parameters, with symmetric ones in brackets.

python benchmarks/mestimation_ranges.py [runs]
"""

import sys
from functools import partial

import numpy as np
from scipy import special, stats

import gee

ROWS = (20, 50, 200)
MODELS = {
    "Normal": (stats.norm(), {"scale": 1}),
    "Exponential": (stats.expon(), {"scale": 1}),
    "Gamma": (stats.gamma(2), {"a": 2, "scale": 1}),
    "Bernoulli": (stats.bernoulli(0.2), {"p": 0.2}),
}


def covered(law, truth, rows, rng):
    """Whether each term's own interval covers, and whether the symmetric one does."""
    try:
        table = gee.mle(law.dist, law.rvs(rows, random_state=rng)).tidy().set_index("term")
    except gee.ConvergenceError:  # No events.
        return np.full((2, len(truth)), np.nan)
    table = table.loc[list(truth)]
    true = np.array(list(truth.values()))
    half_width = special.stdtrit(table["df"], 0.975) * table["std_error"]
    own = (table["conf_low"] <= true) & (true <= table["conf_high"])
    return [own, (table["estimate"] - true).abs() <= half_width]


def main(runs):
    print("| Parameter |", " | ".join(f"{rows} rows" for rows in ROWS), "|")
    print("|---" + "|--:" * len(ROWS) + "|")
    for name, (law, truth) in MODELS.items():
        shares = []
        for rows in ROWS:
            run = partial(covered, law, truth, rows, np.random.default_rng(rows))
            shares.append(np.nanmean([run() for _ in range(runs)], axis=0))
        for index, term in enumerate(truth):
            cells = ["{:.1%} ({:.1%})".format(*each[:, index]) for each in shares]
            print(f"| {name}, `{term}` = {truth[term]} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)
