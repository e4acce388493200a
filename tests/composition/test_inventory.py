"""Every public argument and member is used by this package, unless it is excused here.

The package's source is read, not run. A call counts for each function or method of its name, and
a name that is passed on in a dict counts for the calls in its file that unpack one.
"""

import ast
import inspect
from collections import defaultdict
from pathlib import Path

import gee
from composition.calls import GROUPS, MMRM_GROUPS

HERE = Path(__file__).parent
# Models of PyMC and NumPyro need their samplers, which those tests have.
FILES = [*HERE.glob("*.py"), *(HERE.parent / "ppl").rglob("*.py")]

# Arguments that steer the solver or the display, and do not change what is estimated.
SETTINGS = {"tol", "max_iter", "progress", "labels", "title", "digits", "ax"}
EXCUSED = {
    "A class that a feature names by its text, or that users extend": """
        AR1 CAR1 Correlation Family Independence Layout Link Nominal Ordinal Toeplitz Tweedie
        Unstructured
    """,
    "Not documented": "JointTest.of TippingPoint.of",
    "Of densities and their simulation, which take none of the features": """
        DensityMembers.distribution DensityMembers.fixed DensityMembers.naive_se
        LikelihoodResult.information_test Projection.divergence kl_divergence kl_projection
        mestimate(df) mestimate(jacobian) mestimate(seed) mle(bounds) mle(df) mle(fixed)
        mle(replicates) mle(seed) coverage power(max_clusters) power(target) simulate(alpha)
        simulate(dispersion) simulate(time)
    """,
    "In 0.1.0 already, and tested with its own package": """
        Estimates.export(exponentiate) Estimates.export(level) Estimates.plot(exponentiate)
        Estimates.plot(level) Estimates.to_xarray(level) Estimates.wald_test(value)
        FittedModel.with_cov(replicates) FittedModel.with_cov(seed) GEEResult.link
        Means.contrast(adjust) Means.contrast(over) Missingness.export(kind) Missingness.monotone
        Missingness.n_complete Missingness.n_gaps Missingness.n_subjects Missingness.patterns
        PooledResult.fits PooledResult.fmi RegressionMembers.predict(exposure)
        RegressionMembers.predict(level) RegressionMembers.predict(offset)
        RegressionMembers.predict(scale) RegressionMembers.slopes(draws) Table.footnote
        Table.to_frame compare(dispersion) huber(cov) huber(df) huber(k) huber(missing)
        huber(replicates) huber(scale) huber(seed) pool(df) table(exponentiate)
        table(intercept) table(level) table(p_values) table(terms)
    """,
}


def public():
    """Each function, class and member, by its name in `gee`."""
    for module in (gee, gee.ppl):
        for name in module.__all__:
            found = getattr(module, name)
            if inspect.isfunction(found):
                yield name, found
            elif inspect.isclass(found) and not issubclass(found, Exception):
                yield from members(name, found)


def members(name, kind):
    """An option itself, or the members of a result, by the classes that define them."""
    if not hasattr(kind, "tidy") and not hasattr(kind, "summary"):
        yield name, kind
        return
    owners = [each for each in kind.__mro__ if each.__module__.startswith("gee.")]
    for owner in owners:
        for member, value in vars(owner).items():
            if not member.startswith("_"):
                yield f"{owner.__name__}.{member}", value


def usage():
    """By name, the most positional arguments of any call, and all of the keywords."""
    positions = defaultdict(int)
    keywords = defaultdict(set)
    for file in FILES:
        nodes = list(ast.walk(ast.parse(file.read_text("utf-8"))))
        for node in nodes:
            if isinstance(node, ast.Attribute):
                positions[node.attr] += 0
            if isinstance(node, ast.Call):
                name = ast.unparse(node.func).rpartition(".")[2]
                positions[name] = max(positions[name], len(node.args))
                keywords[name] |= {each.arg for each in node.keywords}
                if any(each.arg is None for each in node.keywords):
                    keywords[name] |= passed_on(nodes)
    for names, groups in [(["fit", "fit_many", "nonlinear"], GROUPS), (["mmrm"], MMRM_GROUPS)]:
        features = [options for group in groups.values() for options in group.values()]
        for name in names:
            positions[name] = 2
            keywords[name] |= {"groups", "time", "missing"}.union(*features)
    keywords["nonlinear"].add("start")
    return positions, keywords


def passed_on(nodes):
    keys = [key for node in nodes if isinstance(node, ast.Dict) for key in node.keys]
    written = {key.value for key in keys if isinstance(key, ast.Constant)}
    return written | {node.arg for node in nodes if isinstance(node, ast.keyword)}


def unused():
    positions, keywords = usage()
    for path, value in dict(public()).items():
        name = path.rpartition(".")[2]
        if name not in positions:
            yield path
        elif callable(value):
            parameters = inspect.signature(value).parameters.values()
            named = [p.name for p in parameters if p.name != "self" and p.kind != p.VAR_KEYWORD]
            left = set(named[positions[name] :]) - keywords[name] - SETTINGS
            yield from (f"{path}({each})" for each in left)


def test_whatever_is_public_is_crossed():
    excused = {name for names in EXCUSED.values() for name in names.split()}
    found = set(unused())
    assert not found - excused, "Cross these with the other features."
    assert not excused - found, "These are crossed, or gone, and need no excuse."
