"""The example data keep their credit."""

import re
from importlib.metadata import files

import pytest

import gee


@pytest.mark.parametrize("name", gee.datasets.names())
def test_the_installed_package_has_its_notice_and_licence(name):
    notices = {path.name: path for path in files("gee-stats") if "licenses" in path.parts}
    assert f"{name}.csv" in notices["NOTICE.md"].read_text(encoding="utf-8")
    licence = gee.datasets.describe(name).rpartition("Licence: ")[2]
    for each in re.findall(r"\w+-\d\.\d", licence):
        assert f"{each}.txt" in notices
