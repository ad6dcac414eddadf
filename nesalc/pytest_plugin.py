"""Collects `.nesal` files as tests. pytest imports this module always, so it imports nothing heavy until it is on."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("nesalc")
    group.addoption("--nesal", action="store_true", help="collect .nesal files, with a test for each property")
    group.addoption("--nesal-timeout", type=float, metavar="SECONDS", help="the limit for each instance")
    parser.addini("nesal", "the same as --nesal", type="bool", default=False)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix.lower() == ".nesal" and (parent.config.getoption("nesal") or parent.config.getini("nesal")):
        return Program.from_parent(parent, path=file_path)
    return None


class Program(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        from nesalc.data.decimals import long_integers
        from nesalc.driver.load import LoadOptions, load_files
        from nesalc.driver.tasks import families
        from nesalc.report.diagnostics import render

        with long_integers():
            loaded = load_files([self.path], LoadOptions(), libraries=True)
        if loaded.errors:
            raise self.CollectError("\n".join(map(render, loaded.errors)))
        instances = loaded.instances
        for family in families(instances):
            members = [instances[index] for index in family]
            yield Property.from_parent(self, name=members[0].property, instances=members)


class Property(pytest.Item):
    """A whole family is one test, so that its instances share their work."""

    def __init__(self, *, instances: list[Any], **rest: Any) -> None:
        super().__init__(**rest)
        self._instances = instances

    def runtest(self) -> None:
        from nesalc.driver.run import RunOptions, run_instances
        from nesalc.outcome import Verdict
        from nesalc.report.style import Paint
        from nesalc.report.text import TextReport

        results = list(run_instances(self._instances, RunOptions(timeout=self.config.getoption("nesal_timeout"))))
        for warning in dict.fromkeys(each for result in results for each in result.diagnostics):
            self.warn(UserWarning(warning.message))
        if any(result.verdict is not Verdict.HOLDS for result in results):
            pytest.fail(TextReport(Paint()).family(results), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self._instances[0].span.line - 1, f"property {self.name}"
