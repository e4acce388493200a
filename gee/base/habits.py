"""What to write here in place of other tools' arguments. They are hints, and never aliases."""

from collections.abc import Callable, Collection, Mapping
from functools import partial, wraps
from inspect import signature
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# From statsmodels, geepack and SAS, each with the argument that replaces it and an example.
_KEYWORDS = {
    "cov_struct": ("corr", "corr='exchangeable'"),
    "corstr": ("corr", "corr='exchangeable'"),
    "cov_type": ("cov", "cov='robust'"),
    "id": ("groups", "groups='subject'"),
    "subject": ("groups", "groups='subject'"),
    "waves": ("time", "time='visit'"),
    "dist": ("family", "family='binomial'"),
    "subset": ("data", "data=data[rows]"),
    "scale": ("dispersion", "dispersion=1"),
    "maxiter": ("max_iter", "max_iter=200"),
    "ctol": ("tol", "tol=1e-8"),
    "start_params": ("start", "start=[...]"),
    "alpha": ("level", "level=0.95 for alpha=0.05"),
    "exog": ("newdata", "newdata=table"),
    "linear": ("scale", "scale='link'"),
    "which": ("scale", "scale='link'"),
}
# The arguments of gee.fit that describe a model, which another function may lack.
_OF_FIT = (
    *("time", "family", "link", "corr", "weights", "weight_kind", "strata", "offset", "exposure"),
    *("dispersion", "convention", "penalty", "dropout"),
)
# By argument, then by a text or the name of a class, in lower case. The rest keep their names.
_VALUES = {
    "family": {
        "inversegaussian": "family='inverse_gaussian'",
        "negativebinomial": "family='negative_binomial' to estimate its k, or "
        "family=gee.NegativeBinomial(k) to hold it at statsmodels' alpha",
        "tweedie": "family=gee.Tweedie(power)",
        "normal": "family='gaussian'",
        "bin": "family='binomial'",
        "logit": "family='binomial'",
        "logistic": "family='binomial'",
        "negbin": "family='negative_binomial'",
        "multinomial": "family='ordinal' or family='nominal'",
    },
    "link": {
        "inversepower": "link='inverse'",
        "inversesquared": "link='inverse_squared'",
    },
    "corr": {
        "autoregressive": "corr='ar1', or corr='car1' for elapsed time",
        "stationary": "corr='toeplitz'",
        "nested": "corr=gee.Nested(column)",
        "globaloddsratio": "family='ordinal' or 'nominal', with corr='exchangeable'",
        "ordinalindependence": "family='ordinal'",
        "nominalindependence": "family='nominal'",
        "ind": "corr='independence'",
        "exch": "corr='exchangeable'",
        "cs": "corr='exchangeable'",
        "ar": "corr='ar1'",
        "ar(1)": "corr='ar1'",
        "un": "corr='unstructured'",
        "unstr": "corr='unstructured'",
    },
    "cov": {"bias_reduced": "cov='md'", "sandwich": "cov='robust'", "empirical": "cov='robust'"},
}


def value_hint(argument: str, value: object, choices: Collection[str]) -> str:
    """What to write for another tool's text, or for an object or class of statsmodels."""
    if isinstance(value, str):
        return _VALUES.get(argument, {}).get(value.lower(), "")
    kind = value if isinstance(value, type) else type(value)
    if kind.__module__.partition(".")[0] != "statsmodels":
        return ""
    name = kind.__name__.lower()
    hint = _VALUES.get(argument, {}).get(name, f"{argument}={name!r}" if name in choices else "")
    return hint + _link_hint(value) if hint and argument == "family" else hint


def _link_hint(family: object) -> str:
    """A family's link is always named, as the usual one differs for gamma and Tweedie."""
    if isinstance(family, type):
        return ""
    name = type(getattr(family, "link", None)).__name__.lower()
    return f", with {_VALUES['link'].get(name, f'link={name!r}')}"


def with_hints(
    otherwise: str = "For a model that has it, use gee.fit", **instead: str
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Make a function's error for a wrong call say what to write.

    For an argument of `gee.fit` that it lacks, the advice is in `instead`, or is `otherwise`.
    """
    return partial(_hinted, advice=dict.fromkeys(_OF_FIT, otherwise) | instead)


def _hinted(
    function: Callable[Arguments, Result], advice: Mapping[str, str]
) -> Callable[Arguments, Result]:
    accepted = signature(function)

    def require_accepted(args: tuple[object, ...], kwargs: dict[str, object]) -> None:
        try:
            accepted.bind(*args, **kwargs)
        except TypeError as error:
            hint = _wrong_call(function.__name__, error, accepted.parameters, kwargs, advice)
            raise TypeError(hint) from None

    @wraps(function)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        try:
            return function(*args, **kwargs)
        except TypeError:
            require_accepted(args, kwargs)
            raise

    return checked


def _wrong_call(
    name: str,
    error: TypeError,
    ours: Collection[str],
    given: Collection[str],
    advice: Mapping[str, str],
) -> str:
    for keyword in given:
        replacement, example = _KEYWORDS.get(keyword, ("", ""))
        if keyword not in ours and replacement in ours:
            return f"{name}() has no argument {keyword!r}. Write {example}."
        if keyword not in ours and keyword in advice and "groups" in ours:
            return f"{name}() takes no `{keyword}`. {advice[keyword]}."
    leading = ", ".join(list(ours)[:2])
    order = f" Write {name}({leading}, groups='subject', ...)." if "groups" in ours else ""
    return f"{name}(): {error}.{order}"
