"""Each page of the manual runs from top to bottom, in a folder that holds a copy of `examples/`.

| Fence | What happens |
| `console` | Each `$ ` line runs, and the lines shown below it must be in its output. `$ echo $?` pins its status. |
| `nesal` | It must compile; if marked `faulty` it must not. |
| `python` | It runs, in one namespace for the page. |
| `sh` | It does not run, but the commands and flags that it gives to nesalc must exist. |
| marked `title="NAME"` | It is saved as that file. |
| marked `fragment` | It is not checked. |
"""

import re
import shutil
from itertools import takewhile
from pathlib import Path

import pytest

from tests.support.commands import ROOT, nesalc
from tests.support.pages import Terminal, blocks, missing_line, prose

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("examples/**/README.md")), *sorted(ROOT.glob("docs/*.md"))]

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def read(page):
    return page.read_text(encoding="utf-8")


def save(block, name):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(block.text, encoding="utf-8")
    return path


def check_program(block):
    run = nesalc("lint", block.title or save(block, "untitled.nesal"))
    assert run.status == (2 if "faulty" in block.marks else 0), f"{block.text}\n{run.err}"


def check_flags(script):
    for call in re.findall(r"^nesalc (.*)", script.replace("\\\n", ""), re.MULTILINE):
        words = re.split(r" [|>#&]", call)[0].split()
        command = list(takewhile(str.isalpha, words))[: 2 if words[0] == "rules" else 1]
        usage = nesalc(*command, "--help")
        assert usage.status == 0, f"nesalc {call}"
        assert set(re.findall(r"--[\w-]+", " ".join(words))) <= set(re.findall(r"--[\w-]+", usage.out)), call


def run_page(text):
    terminal, namespace = Terminal(), {"__name__": "__main__"}
    for block in blocks(text):
        if block.title:
            save(block, block.title)
        match None if "fragment" in block.marks else block.language:
            case "console":
                terminal.replay(block.text)
            case "nesal":
                check_program(block)
            case "python":
                exec(block.text, namespace)
            case "sh":
                check_flags(block.text)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@each_page
def test_commands_and_programs_work_as_shown(page, scratch):
    run_page(read(page))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(read(page)), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@each_page
def test_links_lead_somewhere(page):
    text = re.sub(r"`[^`\n]*`", "", prose(read(page)))
    for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize(
    "text",
    [
        "```console\n$ nesalc lint missing.nesal\n```",
        "```console\n$ nesalc lint examples/detector.nesal\nnot what it prints\n```",
        "```console\n$ nesalc lint examples/detector.nesal\n$ echo $?\n1\n```",
        "```nesal\nconst a = b\n```",
        "```nesal faulty\nconst a = 1\n```",
        "```sh\nnesalc check a.nesal --no-such-flag\n```",
        "```python\nassert False\n```",
    ],
)
def test_a_stale_page_is_noticed(text, scratch):
    with pytest.raises(AssertionError):
        run_page(text)


def test_shown_output_may_differ_in_numbers_and_skip_lines_but_keeps_its_order():
    output = "first in 0.25 s\nskipped\nx = [1, -2e-3]\n"
    assert missing_line(["first  in 1.5 s", "...", "x = [0.5, ...]"], output) is None
    assert missing_line(["skipped", "first in 1 s"], output) == "first in 1 s"
