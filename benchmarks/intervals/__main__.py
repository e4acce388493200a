"""Print the table of docs/coverage.md, or the rows of the studies and families that are named."""

import argparse
import warnings
from importlib import import_module

import gee

from .runner import HEADER, lines, simulate

FAMILIES = [
    "coefficients",
    "means",
    "longitudinal",
    "trials",
    "weights",
    "wide",
    "curves",
    "mestimation",
    "posterior",
]


def chosen(names):
    """Each family's title, and those of its studies that are wanted."""
    families = {name: import_module(f".{name}", __package__) for name in FAMILIES}
    known = [*families, *(study.name for each in families.values() for study in each.STUDIES)]
    if unknown := set(names) - set(known):
        raise SystemExit(f"There is no {', '.join(unknown)}. Choose from {', '.join(known)}.")
    for name, family in families.items():
        whole = not names or name in names
        if studies := [study for study in family.STUDIES if whole or study.name in names]:
            yield family.TITLE, studies


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.intervals", description=__doc__)
    parser.add_argument("names", nargs="*", help="by default, all")
    parser.add_argument("--runs", type=int, help="for each size; by default, the study's own")
    parser.add_argument("--sizes", type=int, nargs=2, help="other numbers of clusters")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", gee.GEEWarning)
    families = list(chosen(arguments.names))
    print(HEADER)
    for title, studies in families:
        print(f"| **{title}** | | | | | | |")
        for usual in studies:
            study = usual._replace(sizes=arguments.sizes or usual.sizes)
            runs = range(arguments.runs or study.runs)
            found = [simulate(study, size, runs) for size in study.sizes]
            print(*lines(study, found), sep="\n", flush=True)


if __name__ == "__main__":
    main()
