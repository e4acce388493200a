"""The textbook GEE, one matrix a cluster, sharing no code with the library."""

from itertools import combinations

import formulaic
import numpy as np
from scipy import linalg, optimize, special, stats

INVERSE_LINKS = {
    "identity": (lambda eta: eta, np.ones_like),
    "log": (np.exp, np.exp),
    "logit": (special.expit, stats.logistic.pdf),
    "probit": (stats.norm.cdf, stats.norm.pdf),
    "cloglog": (stats.gumbel_l.cdf, stats.gumbel_l.pdf),
    "inverse": (lambda eta: 1 / eta, lambda eta: -(eta**-2)),
    "sqrt": (np.square, lambda eta: 2 * eta),
    "inverse_squared": (lambda eta: eta**-0.5, lambda eta: -0.5 * eta**-1.5),
}
VARIANCES = {
    "gaussian": np.ones_like,
    "binomial": lambda mu: mu * (1 - mu),
    "poisson": lambda mu: mu,
    "gamma": np.square,
    "inverse_gaussian": lambda mu: mu**3,
}


def pair_class(corr, a, b, visits):
    """The parameter that a pair of rows at positions a ≤ b estimates, or None."""
    return {
        "independence": None,
        "exchangeable": 0,
        "ar1": 0 if b - a == 1 else None,
        "toeplitz": b - a - 1,
        "unstructured": a * visits - a * (a + 1) // 2 + b - a - 1,
        "nested": int(a != b),
    }[corr]


class Dense:
    """Solves the equation from `start` by plain Fisher scoring."""

    def __init__(self, formula, data, start, variance, link, corr, weights=None, offset=None):
        y, x = formulaic.model_matrix(formula, data)
        self.y, self.x = y.to_numpy(float)[:, 0], x.to_numpy(float)
        self.variance, self.link, self.corr = VARIANCES.get(variance, variance), link, corr
        self.w = np.ones(len(y)) if weights is None else data[weights].to_numpy(float)
        self.offset = np.zeros(len(y)) if offset is None else data[offset].to_numpy()
        column = data["room" if corr == "nested" else "t"].to_numpy()
        self.at = column if corr == "car1" else np.unique(column, return_inverse=True)[1]
        rows = [np.flatnonzero(data["id"] == each) for each in np.unique(data["id"])]
        self.clusters = [each[np.argsort(self.at[each], kind="stable")] for each in rows]
        self.beta = np.array(start, dtype=float)
        for _ in range(500):
            self._update()
            step = self.inverse @ self.scores.sum(axis=0)
            self.beta += step
            if np.abs(step).max() < 1e-12:
                return
        raise AssertionError("the dense fit did not converge")

    def _update(self):
        mean, slope = INVERSE_LINKS[self.link]
        eta = self.x @ self.beta + self.offset
        self.mu, n, p = mean(eta), *self.x.shape
        sd = np.sqrt(self.variance(self.mu) / self.w)
        pearson = (self.y - self.mu) / sd
        self.phi = pearson @ pearson / (n - p)
        self.alpha = self._estimate_alpha(pearson / np.sqrt(self.phi), p)
        self.designs, self.residuals = [], []
        for rows in self.clusters:
            v = self.phi * np.outer(sd[rows], sd[rows]) * self.correlation(self.at[rows])
            root = np.linalg.inv(np.linalg.cholesky(v))
            self.designs.append(root @ (self.x[rows] * slope(eta[rows])[:, None]))
            self.residuals.append(root @ (self.y - self.mu)[rows])
        self.bread = sum(x.T @ x for x in self.designs)
        self.inverse = np.linalg.inv(self.bread)
        self.scores = np.array([x.T @ e for x, e in zip(self.designs, self.residuals, strict=True)])

    def _estimate_alpha(self, r, p):
        if self.corr == "car1":
            pairs = np.vstack([np.c_[rows[:-1], rows[1:]] for rows in self.clusters])
            mean = (r[pairs[:, 0]] @ r[pairs[:, 1]]) / (len(pairs) - p)
            gaps = np.diff(self.at[pairs])
            return [optimize.brentq(lambda a: np.mean(a**gaps) - mean, 0, 1, xtol=1e-15)]
        products = {}
        for rows in self.clusters:
            for j, k in combinations(rows, 2):
                kind = pair_class(self.corr, self.at[j], self.at[k], self.at.max() + 1)
                if kind is not None:
                    products.setdefault(kind, []).append(r[j] * r[k])
        return [sum(products[kind]) / (len(products[kind]) - p) for kind in sorted(products)]

    def correlation(self, at):
        matrix = np.eye(len(at))
        for j, k in combinations(range(len(at)), 2):
            if self.corr in ("ar1", "car1"):
                matrix[j, k] = matrix[k, j] = self.alpha[0] ** (at[k] - at[j])
            elif self.corr != "independence":
                kind = pair_class(self.corr, at[j], at[k], self.at.max() + 1)
                matrix[j, k] = matrix[k, j] = self.alpha[kind]
        return matrix

    def _corrections(self, power):
        for x in self.designs:
            values, vectors = np.linalg.eigh(np.eye(len(x)) - x @ self.inverse @ x.T)
            yield (
                vectors * np.where(values > 1e-9, np.maximum(values, 1e-9) ** power, 0) @ vectors.T
            )

    def sandwich(self, power=0):
        parts = zip(self.designs, self._corrections(power), self.residuals, strict=True)
        shifts = np.array([self.inverse @ x.T @ root @ e for x, root, e in parts])
        return shifts.T @ shifts

    def bias(self):
        shares = [self.inverse @ x.T @ x for x in self.designs]
        return np.linalg.eigvals(sum(each @ each for each in shares)).real.max()

    def satterthwaite(self, contrast):
        parts = zip(self.designs, self._corrections(-0.5), strict=True)
        g = linalg.block_diag(*[root @ x @ self.inverse @ contrast for x, root in parts])
        stacked = np.vstack(self.designs)
        omega = g @ g.T - g @ stacked @ self.inverse @ (g @ stacked).T
        return np.trace(omega) ** 2 / np.sum(omega**2)


def stacked_influence(psi, start):
    """The root of Σψ = 0 and each row of ψ's influence on it, by numerical derivatives."""
    root = optimize.root(lambda theta: psi(theta).sum(axis=0), start, tol=1e-13).x
    steps = 1e-6 * np.eye(len(root))
    slopes = [(psi(root - step) - psi(root + step)).sum(axis=0) / 2e-6 for step in steps]
    return root, psi(root) @ np.linalg.inv(slopes)


def sums_by(groups, values):
    """A row for each distinct group, in their sorted order."""
    return np.array([values[np.asarray(groups) == each].sum(axis=0) for each in np.unique(groups)])


def matrix_power(matrix, power):
    values, vectors = np.linalg.eigh(matrix)
    kept = values > 1e-12 * values[-1]
    return vectors[:, kept] * values[kept] ** power @ vectors[:, kept].T


def stretched(step, variance, at_estimate):
    """A step whose variance has shrunk to `at_estimate`, given back its `variance`."""
    root = matrix_power(variance, 0.5)
    return root @ matrix_power(root @ at_estimate @ root, -0.5) @ root @ step


class Weighted:
    """Least squares under probability weights. `rows` times errors is the whitened estimate."""

    def __init__(self, formula, data, weights):
        y, x = (each.to_numpy(float) for each in formulaic.model_matrix(formula, data))
        w = np.ones(len(y)) if weights is None else data[weights].to_numpy(float)
        solver = np.linalg.solve(x.T * w @ x, x.T * w)
        self.root = np.linalg.cholesky(solver @ solver.T)
        self.rows = np.linalg.solve(self.root, solver)
        self.residual_maker = np.eye(len(y)) - x @ solver
        self.residuals = self.residual_maker @ y[:, 0]

    def corrected(self, part, residuals=None):
        """The corrected influence on β of the sum of rows with these multiples."""
        rows = self.rows * part
        left = rows @ self.residual_maker
        step = rows @ (self.residuals if residuals is None else residuals)
        return self.root @ stretched(step, rows @ rows.T, left @ left.T)
