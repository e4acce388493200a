"""The members through which maketables reads a result. They need no import of it."""

from typing import Any

import pandas as pd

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
    "alpha": "α",
}


class MaketablesHooks:
    """Mixed into `Estimates`. The statistics are the columns of `glance()`, and `N`."""

    @property
    def __maketables_coef_table__(self: Any) -> pd.DataFrame:
        return self.tidy().set_index("term")[list(_COLUMNS)].rename(columns=_COLUMNS)

    @property
    def __maketables_depvar__(self: Any) -> str:
        return self._outcome_name

    def __maketables_stat__(self: Any, key: str) -> Any:
        return self._glance().get("n_obs" if key == "N" else key)

    @property
    def __maketables_stat_labels__(self) -> dict[str, str]:
        return dict(_STATISTICS)

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        keys = ["N", "n_groups", "corr", "cov_type"]
        return [key for key in keys if self.__maketables_stat__(key) is not None]
