"""The members through which maketables reads a result. They need no import of it."""

from typing import Any

import pandas as pd

from gee.results.labels import outcome_label
from gee.results.presentation import tidy_table
from gee.results.record import Record

_COLUMNS = {
    "estimate": "b",
    "std_error": "se",
    "statistic": "t",
    "p_value": "p",
    "conf_low": "ci95l",
    "conf_high": "ci95u",
}
_STATISTICS = {
    "n_groups": "Clusters",
    "family": "Family",
    "link": "Link",
    "corr": "Working correlation",
    "cov_type": "Covariance",
    "dispersion": "Dispersion",
    "alpha": "Alpha",
}


class MaketablesHooks:
    """The statistics are the columns of `glance()`, and `N`."""

    record: Record

    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        table = tidy_table(self.record, 0.95, exponentiate=False)
        return table.set_index("term")[list(_COLUMNS)].rename(columns=_COLUMNS)

    @property
    def __maketables_depvar__(self) -> str:
        response = self.record.response
        return str(outcome_label(response) if response else self.record.title)

    def __maketables_stat__(self, key: str) -> Any:
        return self.record.glance().get("n_obs" if key == "N" else key)

    @property
    def __maketables_stat_labels__(self) -> dict[str, str]:
        return dict(_STATISTICS)

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        keys = ["N", "n_groups", "corr", "cov_type"]
        return [key for key in keys if self.__maketables_stat__(key) is not None]
