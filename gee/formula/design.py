"""The design matrix: learned once from the fit's rows, and filled the same way for any rows."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.columns.labels import Labels, known_codes
from gee.formula.adapter import Product, Term, choose_columns
from gee.formula.coding import Coding, learn_coding
from gee.formula.parsing import Formula
from gee.formula.values import Numbers, State, Table, Values

MAX_COLUMNS = 5_000
MAX_CELLS = 2_000_000_000  # 16 GB
CELL_BYTES = 8
Encoded = Mapping[str, Any]  # Each factor's level codes, or its tuple of numeric columns.


@dataclass(frozen=True, eq=False)
class Design:
    formula: Formula
    state: State
    codings: Mapping[str, Coding]
    templates: Table  # The columns with no rows: their types.

    @cached_property
    def structure(self) -> dict[Term, tuple[Product, ...]]:
        """The products of factors that make up each term without redundancy."""
        structure = self.structure_of(self.formula.terms)
        return {term: each for term, each in structure.items() if term not in self.formula.hidden}

    def structure_of(self, terms: tuple[Term, ...]) -> dict[Term, tuple[Product, ...]]:
        spanning = tuple(text for text, coding in self.codings.items() if coding.spans_intercept)
        return dict(zip(terms, choose_columns(terms, spanning), strict=True))

    @cached_property
    def products(self) -> list[tuple[Term, Product, list[str]]]:
        """Each product in column order, with its term and its columns' names."""
        return [
            (term, each, self._names(each))
            for term, products in self.structure.items()
            for each in products
        ]

    @cached_property
    def names(self) -> list[str]:
        return [name for *_, names in self.products for name in names]

    @property
    def column_terms(self) -> list[tuple[str, ...]]:
        """The factors of each column's term."""
        return [term for term, _, names in self.products for _ in names]

    @cached_property
    def term_columns(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        for position, term in enumerate(self.column_terms):
            columns.setdefault(":".join(term) or "Intercept", []).append(position)
        return columns

    @cached_property
    def contrast_matrices(self) -> dict[tuple[str, bool], Array]:
        """Those of the factors that have other contrasts than the usual."""
        used = {pair for _, factors, _ in self.products for pair in factors}
        return {
            (text, reduced): self.codings[text].matrix(reduced)
            for text, reduced in used
            if self.codings[text].contrasts is not None
        }

    @property
    def has_intercept(self) -> bool:
        return () in self.structure

    def encode(self, values: Mapping[str, Values]) -> dict[str, Any]:
        """Evaluated factors, checked against what the fit learned."""
        encoded: dict[str, Any] = {}
        for text, value in values.items():
            coding = self.codings[text]
            if isinstance(value, Labels) and coding.levels is not None:
                encoded[text] = known_codes(text, value, coding.levels)
            elif isinstance(value, Numbers) and coding.levels is None:
                encoded[text] = value.columns
            else:
                raise DataError(f"{text} has another type here than in the fit. Convert it.")
        return encoded

    def evaluate(self, texts: Iterable[str], table: Table, size: int) -> dict[str, Any]:
        """These factors on any rows, with what the fit learned."""
        factors = self.formula.factors
        values = {text: factors[text].evaluate(table, size, self.state) for text in texts}
        return self.encode(values)

    def fill(self, encoded: Encoded, rows: slice | Array, out: Array) -> Array:
        """Write those rows into `out`, which is (column, row)."""
        start = 0
        for _, factors, names in self.products:
            column = _plain_column(factors, encoded)
            if column is not None and isinstance(rows, np.ndarray):
                column.take(rows, out=out[start], mode="clip")  # Unbuffered, unlike "raise".
            else:
                out[start : start + len(names)] = self.multiply(factors, encoded, rows)
            start += len(names)
        return out

    def multiply(self, factors: Product, encoded: Encoded, rows: slice | Array) -> Array:
        """One product's columns, with the first factor varying fastest."""
        if not factors:
            return np.ones((1, 1))
        parts = [self._columns(text, reduced, encoded[text], rows) for text, reduced in factors]
        columns = parts[0]
        for part in parts[1:]:
            crossed = np.multiply(part[:, None], columns, dtype=float)
            columns = crossed.reshape(-1, crossed.shape[-1])
        return columns

    def _columns(
        self, text: str, reduced: bool, values: Array | tuple[Array, ...], rows: slice | Array
    ) -> Array:
        first = int(reduced)
        if isinstance(values, tuple):
            if len(values) == 1:
                return values[0][rows][None]
            return np.array([column[rows] for column in values[first:]])
        if (text, reduced) in self.contrast_matrices:
            return self.contrast_matrices[text, reduced].take(values[rows], axis=1)
        levels = np.arange(first, self.codings[text].size)
        return values[rows] == levels[:, None]

    def _names(self, factors: Product) -> list[str]:
        slowest_first = [self.codings[text].names(reduced) for text, reduced in reversed(factors)]
        return [":".join(reversed(parts)) or "Intercept" for parts in product(*slowest_first)]


def _plain_column(factors: Product, encoded: Encoded) -> Array | None:
    """The product's one column, if `take` can read it without first making a copy."""
    if len(factors) != 1:
        return None
    text, _ = factors[0]
    values = encoded[text]
    if not isinstance(values, tuple) or len(values) != 1:
        return None
    column = values[0]
    return column if column.dtype == float and column.flags.c_contiguous else None


def learn_design(
    formula: Formula, state: State, outlines: Sequence[Mapping[str, Values]], templates: Table
) -> Design:
    """The design for all partitions' levels."""
    codings = {
        text: learn_coding(text, [each[text] for each in outlines]) for text in formula.factors
    }
    design = Design(formula, state, codings, templates)
    check_width(design)
    _check_columns(design)
    return design


def check_width(design: Design) -> None:
    def width(factors: Product) -> int:
        return math.prod(design.codings[text].size - reduced for text, reduced in factors)

    widths = {term: sum(map(width, products)) for term, products in design.structure.items()}
    if sum(widths.values()) > MAX_COLUMNS:
        widest = max(widths, key=lambda term: widths[term])
        raise DataError(
            f"The term {':'.join(widest)} makes {widths[widest]:,} columns, and the limit for a "
            f"model is {MAX_COLUMNS:,}. If it is an id, pass it as `groups` and leave it out of "
            "the formula. To adjust for it, absorb it in gee.fit, as in 'y ~ x | site'."
        )


def _check_columns(design: Design) -> None:
    try:
        names = design.names
        _ = design.contrast_matrices
    except (ValueError, TypeError) as error:
        raise DataError(f"Cannot apply the contrasts in the formula: {error}") from error
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise DataError(f"Two terms would be named {twice!r}. Rename that column.")


def check_size(design: Design, rows: int) -> None:
    """Refuse a matrix that would not fit in memory, before it is allocated."""
    limit = min(MAX_CELLS, _memory() // CELL_BYTES)
    if rows * len(design.names) > limit:
        widest = max(design.term_columns, key=lambda term: len(design.term_columns[term]))
        raise DataError(
            f"{rows:,} rows by {len(design.names):,} columns is past the limit of {limit:,} "
            f"cells in memory; the widest term is {widest}. If it is an id, pass it as `groups` "
            "instead. For data this large, pass a Dask DataFrame."
        )


def _memory() -> int:
    """The machine's memory in bytes. Windows does not say, but refuses what it cannot supply."""
    if not hasattr(os, "sysconf"):
        return CELL_BYTES * MAX_CELLS
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
