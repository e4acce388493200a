"""The design matrix: learned once from the fit's rows, and filled the same way for any rows."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.parser.types import Factor
from formulaic.parser.types import Term as FormulaicTerm

from gee.base.arrays import Array
from gee.base.errors import DataError, show
from gee.columns.column import Kind, Labels, known_codes, observed_levels
from gee.columns.guesses import near_duplicates, near_miss, refuse_numbers_as_text
from gee.formula.expressions import Numbers, State, Table, Values
from gee.formula.parsing import Formula, Term

MAX_COLUMNS = 5_000
MAX_CELLS = 2_000_000_000  # 16 GB
Product = tuple[tuple[str, bool], ...]  # Factors, each with whether its first column is left out.
Encoded = Mapping[str, Any]  # Each factor's level codes, or its tuple of numeric columns.


@dataclass(frozen=True, eq=False)
class Coding:
    """How one factor becomes columns. A numeric one has no `levels`."""

    text: str
    levels: pd.Index | None = None
    contrasts: Any = None
    fields: tuple[Any, ...] = ()
    spans_intercept: bool = True

    @property
    def size(self) -> int:
        return max(len(self.fields), 1) if self.levels is None else len(self.levels)

    def names(self, reduced: bool) -> list[str]:
        if self.levels is None:
            return [f"{self.text}[{field}]" for field in self.fields[reduced:]] or [self.text]
        levels = self.levels.tolist()
        if self.contrasts is None:
            return [f"{self.text}[{'T.' * reduced}{level}]" for level in levels[reduced:]]
        form = self.contrasts.get_factor_format(levels, reduced_rank=reduced)
        fields = self.contrasts.get_coding_column_names(levels, reduced_rank=reduced)
        return [form.format(name=self.text, field=field) for field in fields]

    def matrix(self, reduced: bool) -> Array:
        """The columns' values, as (column, level)."""
        if self.levels is None or self.contrasts is None:
            return np.eye(self.size)[reduced:]
        coded = self.contrasts.get_coding_matrix(self.levels.tolist(), reduced_rank=reduced)
        return np.ascontiguousarray(coded.to_numpy(float).T)


@dataclass(frozen=True, eq=False)
class Design:
    formula: Formula
    state: State
    codings: Mapping[str, Coding]
    templates: Table  # The columns with no rows: their types.

    @cached_property
    def structure(self) -> dict[Term, tuple[Product, ...]]:
        """The products of factors that make up each term without redundancy."""
        return self.structure_of(self.formula.terms)

    def structure_of(self, terms: tuple[Term, ...]) -> dict[Term, tuple[Product, ...]]:
        spanning = tuple(text for text, coding in self.codings.items() if coding.spans_intercept)
        return dict(zip(terms, _products(terms, spanning), strict=True))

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

    @cached_property
    def term_columns(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        owners = (term for term, _, names in self.products for _ in names)
        for position, term in enumerate(owners):
            columns.setdefault(":".join(term) or "Intercept", []).append(position)
        return columns

    @property
    def has_intercept(self) -> bool:
        return self.formula.terms[0] == ()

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

    def fill(self, encoded: Encoded, rows: Any, out: Array) -> Array:
        """Write those rows into `out`, which is (column, row)."""
        start = 0
        for _, factors, names in self.products:
            values = encoded[factors[0][0]] if len(factors) == 1 else ()
            if isinstance(values, tuple) and len(values) == 1 and _takes(values[0], rows):
                values[0].take(rows, out=out[start], mode="clip")  # Unbuffered, unlike "raise".
            else:
                out[start : start + len(names)] = self.multiply(factors, encoded, rows)
            start += len(names)
        return out

    def multiply(self, factors: Product, encoded: Encoded, rows: Any) -> Array:
        """One product's columns, with the first factor varying fastest."""
        columns = np.ones((1, 1))
        for position, (text, reduced) in enumerate(factors):
            values = encoded[text]
            if (text, reduced) in self._matrices:
                part = self._matrices[text, reduced].take(values[rows], axis=1)
            elif not isinstance(values, tuple):
                part = values[rows] == np.arange(reduced, self.codings[text].size)[:, None]
            elif len(values) == 1:
                part = values[0][rows][None]
            else:
                part = np.array([column[rows] for column in values[reduced:]])
            if position:
                part = np.multiply(part[:, None], columns, dtype=float)
            columns = part.reshape(-1, part.shape[-1])
        return columns

    def evaluate(self, texts: Iterable[str], table: Table, size: int) -> dict[str, Any]:
        """These factors on any rows, with what the fit learned."""
        factors = self.formula.factors
        return self.encode({t: factors[t].evaluate(table, size, self.state) for t in texts})

    @cached_property
    def _matrices(self) -> dict[tuple[str, bool], Array]:
        used = {pair for _, factors, _ in self.products for pair in factors}
        coded = [pair for pair in used if self.codings[pair[0]].contrasts is not None]
        return {(text, reduced): self.codings[text].matrix(reduced) for text, reduced in coded}

    def _names(self, factors: Product) -> list[str]:
        names = [self.codings[text].names(reduced) for text, reduced in reversed(factors)]
        return [":".join(reversed(parts)) or "Intercept" for parts in product(*names)]


def _takes(column: Array, rows: Any) -> bool:
    """Whether `take` can write these rows without first copying the whole column."""
    return column.dtype == float and column.flags.c_contiguous and isinstance(rows, np.ndarray)


def outline(values: Values) -> Values:
    """The little that `learn_design` needs from one partition's values."""
    return values.census() if isinstance(values, Labels) else values[[]]


def learn_design(
    formula: Formula, state: State, outlines: Sequence[Mapping[str, Values]], templates: Table
) -> tuple[Design, list[str]]:
    """The design for all partitions' levels, and any warnings."""
    codings = {text: _coding(text, [each[text] for each in outlines]) for text in formula.factors}
    design = Design(formula, state, codings, templates)
    widths = {
        term: sum(math.prod(codings[t].size - reduced for t, reduced in each) for each in products)
        for term, products in design.structure.items()
    }
    if sum(widths.values()) > MAX_COLUMNS:
        widest = max(widths, key=lambda term: widths[term])
        raise DataError(
            f"The term {':'.join(widest)} makes {widths[widest]:,} columns, and the limit for a "
            f"model is {MAX_COLUMNS:,}. If it is an id, pass it as `groups` and leave it out of "
            "the formula."
        )
    try:
        names, _ = design.names, design._matrices
    except (ValueError, TypeError) as error:
        raise DataError(f"Cannot apply the contrasts in the formula: {error}") from error
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise DataError(f"Two terms would be named {twice!r}. Rename that column.")
    levelled = [(text, c.levels) for text, c in codings.items() if c.levels is not None]
    warnings = [warning for each in levelled for warning in near_duplicates(*each)]
    for expression in (*formula.outcome, *formula.factors.values()):
        for name, constant in expression.compared:
            if isinstance(column := templates.get(name), Labels):
                warnings += near_duplicates(name, column.levels)
                warnings += near_miss(name, column.levels, constant)
    return design, list(dict.fromkeys(warnings))


def check_size(design: Design, rows: int) -> None:
    """Refuse a matrix that would not fit in memory, before it is allocated."""
    limit = min(MAX_CELLS, _memory() // 8)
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
        return 8 * MAX_CELLS
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _coding(text: str, outlines: Sequence[Any]) -> Coding:
    first = outlines[0]
    if isinstance(first, Numbers):
        return Coding(text, fields=first.fields, spans_intercept=first.spans_intercept)
    levels = observed_levels(outlines)
    if first.kind is Kind.TEXT:
        refuse_numbers_as_text(text, levels)
    if len(levels) < 2:
        raise DataError(
            f"{text} has only the level {show(levels[0])} in the rows used, so it has no effect "
            "to estimate. Remove it from the formula."
        )
    return Coding(text, levels, first.contrasts)


@lru_cache(maxsize=256)
def _products(terms: tuple[Term, ...], spanning: tuple[str, ...]) -> list[tuple[Product, ...]]:
    """Ask formulaic which factors lose a column, by showing it a frame of two rows."""
    if not spanning:
        return [(tuple((text, False) for text in term),) for term in terms]
    texts = dict.fromkeys(text for term in terms for text in term)
    alias = {text: f"f{position}" for position, text in enumerate(texts)}
    original = {short: text for text, short in alias.items()}
    probe = pd.DataFrame({alias[t]: ["a", "b"] if t in spanning else [0.0, 1.0] for t in alias})
    intercept = [Factor("1", eval_method="literal")]
    stand_ins = [
        FormulaicTerm([Factor(alias[text], eval_method="lookup") for text in term] or intercept)
        for term in terms
    ]
    matrix = formulaic.Formula(stand_ins, _ordering="none").get_model_matrix(probe, output="numpy")
    return [
        tuple(
            tuple((original[f.factor.expr], f.reduced) for f in scoped.factors)
            for scoped in row.scoped_terms
        )
        for row in matrix.model_spec.structure
    ]
