"""Every message against a snapshot. Set UPDATE_SNAPSHOTS=1 to write it again, and read the difference."""

import os
from pathlib import Path

from nesalc.report.diagnostics import render
from tests.support.programs import errors

PROGRAMS = Path(__file__).with_name("faulty_programs.txt")
SNAPSHOT = PROGRAMS.with_suffix(".expected")


def test_messages(folder, monkeypatch):
    monkeypatch.chdir(folder)
    reports = []
    for text in PROGRAMS.read_text().split("---\n"):
        Path("main.nesal").write_text(text)
        reports.append("".join(f"{render(each)}\n" for each in errors(text)))
    if os.environ.get("UPDATE_SNAPSHOTS"):
        SNAPSHOT.write_text("---\n".join(reports))
    assert "---\n".join(reports) == SNAPSHOT.read_text()
