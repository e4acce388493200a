"""Other packages' fits, each in a process of its own with a time limit."""

import multiprocessing
import subprocess
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE

import numpy as np
import statsmodels.api as sm
from statsmodels.genmod import cov_struct
from studies import best_time, duration


@dataclass(frozen=True)
class Run:
    """`seconds` is the limit for a fit that timed out, and infinite for one that failed."""

    seconds: float
    params: np.ndarray | None = None
    se: np.ndarray | None = None

    def __str__(self):
        if np.isinf(self.seconds):
            return "fails"
        return ("> " if self.params is None else "") + duration(self.seconds)


def in_r(package, formula, data, family, corr, limit):
    """The time leaves out starting R and reading the file."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"
        data.to_csv(path, index=False)
        script = Path(__file__).with_name("peer.R")
        command = ["Rscript", script, path, package, formula, family, corr]
        with subprocess.Popen(command, stdout=PIPE, stderr=DEVNULL, bufsize=0) as process:
            process.stdout.readline()  # R has read the data.
            try:
                printed, _ = process.communicate(timeout=limit + 2)
            except subprocess.TimeoutExpired:
                process.kill()
                return Run(limit)
    if process.returncode:
        return Run(np.inf)
    numbers = np.array(printed.split(), dtype=float)
    return Run(numbers[0], *numbers[1:].reshape(2, -1))


def in_statsmodels(formula, data, family, corr, limit):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(duration, [1])
        try:  # The extra time is for a second run.
            return pool.apply_async(_statsmodels, [formula, data, family, corr]).get(limit + 12)
        except multiprocessing.TimeoutError:
            return Run(limit)
        except (ValueError, IndexError, NotImplementedError, np.linalg.LinAlgError):
            return Run(np.inf)


def _statsmodels(formula, data, family, corr):
    warnings.simplefilter("ignore")
    structures = {
        "independence": cov_struct.Independence,
        "exchangeable": cov_struct.Exchangeable,
        "ar1": lambda: cov_struct.Autoregressive(grid=True),
        "car1": lambda: cov_struct.Autoregressive(grid=False),
        "toeplitz": lambda: cov_struct.Stationary(max_lag=2, grid=False),
        "unstructured": cov_struct.Unstructured,
        "nested": cov_struct.Nested,
    }
    families = {
        "gaussian": sm.families.Gaussian,
        "binomial": sm.families.Binomial,
        "poisson": sm.families.Poisson,
        "negative_binomial": lambda: sm.families.NegativeBinomial(alpha=0.2),
    }
    results = []

    def fit():
        options = {"cov_struct": structures[corr](), "time": data["t"].to_numpy() - 1}
        if corr == "nested":
            options["dep_data"] = "room"
        if family in families:
            model = sm.GEE.from_formula(formula, "id", data, family=families[family](), **options)
        else:
            if corr == "exchangeable":
                options["cov_struct"] = cov_struct.GlobalOddsRatio(family)
            outcome, terms = (side.strip() for side in formula.split("~"))
            x = data[terms.split(" + ")]
            kind, x = (
                (sm.OrdinalGEE, x) if family == "ordinal" else (sm.NominalGEE, sm.add_constant(x))
            )
            model = kind(data[outcome], x, data["id"], cov_struct=options["cov_struct"])
        result = model.fit()
        results.append((np.asarray(result.params), np.asarray(result.bse)))

    return Run(best_time(fit), *results[-1])
