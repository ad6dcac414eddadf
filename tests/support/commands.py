"""Running `nesalc`, in this process or as a user does."""

import io
import json
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from nesalc.cli import main

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "nesalc"]
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT), "PYTHONIOENCODING": "utf-8"}


@dataclass(frozen=True)
class Run:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def verdicts(self):
        return [result["verdict"] for result in self.json["results"]]


def nesalc(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        try:
            status = main([str(each) for each in arguments])
        except SystemExit as exit:
            status = exit.code
    return Run(status, out.getvalue(), err.getvalue())


def start(*arguments, **options):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.Popen([*COMMAND, *map(str, arguments)], env=ENVIRONMENT, encoding="utf-8", **streams)
