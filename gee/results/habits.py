"""What to write here in place of the members of other tools' results."""

from typing import TYPE_CHECKING, Any

import xarray as xr

from gee.base.options import suggestion

# Each with the member that replaces it, and what follows that member's name.
MEMBERS = {
    "coef": ("params", ""),
    "bse": ("se", ""),
    "standard_errors": ("with_cov", '("robust").se'),
    "tvalues": ("tidy", '()["statistic"]'),
    "pvalues": ("tidy", '()["p_value"]'),
    "confint": ("conf_int", "()"),
    "cov_params": ("cov", ""),
    "vcov": ("cov", ""),
    "cov_robust": ("with_cov", '("robust").cov'),
    "cov_naive": ("with_cov", '("naive").cov'),
    "cov_robust_bc": ("with_cov", '("md").cov'),
    "df_resid": ("df", ""),
    "summary2": ("summary", "()"),
    "fittedvalues": ("fitted", ""),
    "resid": ("residuals", "()"),
    "resid_response": ("residuals", "()"),
    "resid_pearson": ("residuals", '("pearson")'),
    "nobs": ("n_obs", ""),
    "scale": ("dispersion", ""),
    "cov_struct": ("alpha", ""),
    "dep_params": ("alpha", ""),
    "get_prediction": ("predict", "(newdata)"),
    "get_margeff": ("slopes", '("age")'),
    "t_test": ("wald_test", '("age = 0")'),
    "f_test": ("wald_test", '("age = 0")'),
    "wald_test_terms": ("anova", "()"),
    "compare_score_test": ("score_test", '("age")'),
}
_NO_LIKELIHOOD = "A GEE has no likelihood. For QIC, write gee.compare([result])."
# Each with a member that marks the results for which it is true.
_ADVICE = {
    "fit": ("n_obs", "It is fitted already: leave out .fit()."),
    "converged": ("n_obs", "A fit that does not converge raises gee.ConvergenceError."),
    "model": ("formula", "See result.formula and result.glance()."),
    "qic": ("score_test", "Write gee.compare([result])."),
    **dict.fromkeys(["aic", "bic", "llf"], ("score_test", _NO_LIKELIHOOD)),
}


class Hints:
    """A missing member's error says what to write."""

    if not TYPE_CHECKING:  # Type checkers would take any name for a member.

        def __getattr__(self, name: str) -> Any:
            if hint := _hint(type(self), name):
                raise AttributeError(f"{type(self).__name__} has no {name!r}. {hint}")
            return object.__getattribute__(self, name)  # With the error of any property.


def _hint(kind: type, name: str) -> str:
    if hasattr(kind, name):
        return ""
    member, rest = MEMBERS.get(name, ("", ""))
    if hasattr(kind, member):
        return f"Write result.{member}{rest}."
    marker, advice = _ADVICE.get(name, ("", ""))
    return advice if hasattr(kind, marker) else ""


class DataArray(xr.DataArray):
    """xarray's own, with errors that say what to write in place of a pandas Series' habits."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        names = key if isinstance(key, list) else [key]
        if "term" not in self.dims or not names or not all(isinstance(n, str) for n in names):
            return super().__getitem__(key)
        if isinstance(key, str) and key.partition(".")[0] in (*self.coords, *self.dims):
            return super().__getitem__(key)
        terms = self.indexes["term"]
        if unknown := [name for name in names if name not in terms]:
            raise KeyError(
                f"There is no term {unknown[0]!r}.{suggestion(unknown[0], terms)} "
                "Take a term with .sel(term=...)."
            )
        raise KeyError(
            f"This is an xarray DataArray. Write .sel(term={key!r}), or .to_pandas()[{key!r}]."
        )

    def __getattr__(self, name: str) -> Any:
        if name in ("index", "iloc", "to_frame", "items"):
            raise AttributeError(f"This is an xarray DataArray. Write .to_pandas().{name}.")
        return super().__getattr__(name)
