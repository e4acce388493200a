"""Text in an outcome that probably stands for a missing value."""

import re

from gee.base.errors import DataError, listing

_MISSING_CODE = re.compile(r"[.?]+|\.[a-z]|#?n/?a|n\.a\.|nan|null|<na>|missing", re.IGNORECASE)


def refuse_missing_codes(name: str, labels: list[str]) -> None:
    codes = list(filter(_MISSING_CODE.fullmatch, labels))
    if "-" in labels and "+" not in labels:  # Beside +, it is a negative result.
        codes.append("-")
    if codes:
        raise DataError(
            f"The outcome {name!r} holds the text {listing(codes)}, which would count as seen. "
            "If it stands for a missing value, set it to NaN or read the file with na_values=. "
            "If it is a real outcome, rename it."
        )
