"""The fenced blocks of a Markdown page, and a terminal that replays those marked `console`."""

import os
import re
import shlex
import subprocess
import sysconfig
from dataclasses import dataclass

from tests.support.commands import ENVIRONMENT, Run, nesalc

_FENCE = re.compile(r"^( *)```(\w*)(.*)\n((?s:.*?))^\1```$", re.MULTILINE)
_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)*(?:e[-+]?\d+)?")
_SHELL_SYNTAX = re.compile(r"[|<>;&*$`]")


@dataclass(frozen=True)
class Block:
    language: str
    marks: list  # The other words of the opening fence.
    text: str

    @property
    def title(self):
        return next((mark.removeprefix("title=") for mark in self.marks if mark.startswith("title=")), None)


def blocks(page):
    return [
        Block(language, shlex.split(marks), re.sub(f"^{indent}", "", text, flags=re.MULTILINE))
        for indent, language, marks, text in _FENCE.findall(page)
    ]


def prose(page):
    return _FENCE.sub("", page)


def missing_line(shown, output):
    """The first shown line that the output lacks. Numbers and spacing may differ, and `...` stands for anything."""
    remaining = map(_skeleton, output.splitlines())
    for line in shown:
        pattern = ".*".join(map(re.escape, _skeleton(line).split("...")))
        if pattern not in ("", ".*") and not any(re.fullmatch(pattern, each) for each in remaining):
            return line
    return None


def _skeleton(line):
    return "".join(_NUMBER.sub("0", line).split())


class Terminal:
    """It works in the current directory, and `cd` changes that."""

    def __init__(self):
        self._status = 0

    def replay(self, transcript):
        for exchange in re.split(r"^\$ ", transcript.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
            command, *shown = exchange.splitlines()
            if command == "echo $?":
                assert shown[:1] == [str(self._status)], f"the exit status is {self._status}"
            else:
                self._check(command, shown)

    def _check(self, command, shown):
        run = _run(command)
        self._status, context = run.status, f"$ {command}\n{run.err}{run.out}"
        statuses = (0, 1, 3) if "nesalc" in command else (0,)
        assert run.status in statuses or any("error" in line for line in shown), context
        assert "Traceback" not in run.err, context
        # Diagnostics may come before the results or after them.
        assert missing_line(shown, run.err + run.out + run.err) is None, context


def _run(command):
    match [] if _SHELL_SYNTAX.search(command) else shlex.split(command, comments=True):
        case ["nesalc", *arguments]:
            return nesalc(*arguments)
        case ["cd", folder]:
            os.chdir(folder)
            return Run(0, "", "")
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    done = subprocess.run(command, shell=True, env=ENVIRONMENT | {"PATH": path}, capture_output=True, encoding="utf-8")
    return Run(done.returncode, done.stdout, done.stderr)
