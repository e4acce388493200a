"""The speed of `gee.mmrm` beside R's. It needs Rscript on the PATH, with the package mmrm.

python benchmarks/longitudinal.py
"""

import subprocess
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
from intervals.longitudinal import BY_VISIT, trial
from studies import duration, header, row

import gee


def speed(runs=20):
    """The CPU time of a fit with the df of all its coefficients. 5% leave after each visit."""
    header("Subjects × visits", "df", "gee", "R's mmrm", "Ratio", "Largest gap in SE", "in df")
    for subjects, visits in [(300, 6), (2_000, 8)]:
        data = trial(np.random.default_rng(0), subjects, visits, growth=0.2, leaving=0.05)
        for cov, method in [("naive", "Satterthwaite"), ("kr", "Kenward-Roger")]:

            def fit(data=data, cov=cov):
                return gee.mmrm("y ~ baseline + arm * C(visit)", data, cov=cov, **BY_VISIT).tidy()

            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / "data.csv"
                data.to_csv(path, index=False)
                command = ["Rscript", Path(__file__).with_name("mmrm_peer.R"), path, method]
                printed = subprocess.run(command, capture_output=True, check=True).stdout
            theirs, *table = np.array(printed.split(), float)
            ours = min(timeit.repeat(fit, timer=time.process_time, number=1, repeat=runs))
            ratios = fit()[["std_error", "df"]].to_numpy().T / np.reshape(table, (3, -1))[1:]
            gaps = [f"{gap:.0e}" for gap in np.abs(ratios - 1).max(axis=1)]
            times = duration(ours), duration(theirs), f"{theirs / ours:.1f}×"
            row(f"{subjects:,} × {visits}", method, *times, *gaps)


if __name__ == "__main__":
    speed()
