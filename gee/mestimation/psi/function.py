"""A user's ψ, with its shape checked."""

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, outside_domain
from gee.columns.user_data import as_numbers
from gee.mestimation.user.function import UserFunction


class Psi:
    """From a plain vector to (row, equation), with NaN where ψ is outside its domain."""

    def __init__(self, function: UserFunction, n_rows: int | None) -> None:
        self.function = function
        self._n_rows = n_rows
        self._may_reuse_memory = True
        self._last: Array | None = None

    def __call__(self, theta: Array) -> Array:
        try:
            given = self.function(theta)
        except Exception as error:
            at_start = (theta == self.function.parameters.values).all()
            if self._n_rows is None or at_start or not outside_domain(error):
                raise
            return np.full((self._n_rows, len(theta)), np.nan)
        given = as_numbers(given, "What psi returns")
        rows = given[:, None] if given.ndim == 1 and len(theta) == 1 else given
        if rows.ndim != 2 or rows.shape[1] != len(theta) or self._n_rows not in (None, len(rows)):
            raise self._wrong_shape(given.shape)
        self._n_rows = len(rows)
        return self._own_memory(rows) if self._may_reuse_memory else rows

    def _own_memory(self, rows: Array) -> Array:
        """A ψ that fills one array again and again would overwrite its earlier values."""
        if self._last is not None and not np.may_share_memory(rows, self._last):
            self._may_reuse_memory = False
            self._last = None
            return rows
        self._last = rows
        return rows.copy(order="K")

    def _wrong_shape(self, shape: tuple[int, ...]) -> DataError:
        names = self.function.parameters.names
        return DataError(
            f"psi returned the shape {shape}, but must return ({self._n_rows or 'n'}, "
            f"{len(names)}): a row for each observation, and a column for each of "
            f"{listing(names)}. {self._advice(shape, len(names))}"
        )

    def _advice(self, shape: tuple[int, ...], n_parameters: int) -> str:
        if len(shape) == 1 and shape[0] != n_parameters:
            shape = (shape[0], 1)
        if len(shape) != 2 or shape[0] == 1:
            return "Do not sum the rows."
        height, width = shape
        transposed = height < width and self._n_rows in (None, width)
        if transposed and height == n_parameters:
            return "Transpose it, or use np.column_stack."
        if not transposed and self._n_rows not in (None, height):
            return "Do not sum or drop rows: pass the clusters as `groups`."
        n_equations = height if transposed else width
        if n_equations > n_parameters:
            return (
                f"It has more equations ({n_equations}) than parameters ({n_parameters}), so it "
                "has no root. Add any missing parameter to `start`, or drop or combine equations: "
                "mestimate does not weight them, as the generalized method of moments would."
            )
        return (
            f"It has fewer equations ({n_equations}) than parameters ({n_parameters}). Add "
            "equations, or take parameters out of `start`."
        )
