"""The measurements. Each takes the suites and the command's arguments, and gives a table."""

import re
from collections import Counter
from itertools import product
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory

from nesalc.backends.registry import COMMAND_PREFIX, make_backend
from nesalc.passes.cegar import Cegar
from tests.benchmarks import peers, runs
from tests.benchmarks.certificates import certificates
from tests.benchmarks.page import Table, draw_cactus
from tests.benchmarks.rate import rate
from tests.benchmarks.suites import PROCESSOR_COLUMNS, SCORE_COLUMNS
from tests.benchmarks.translation import as_vnnlib


def whole_suites(suites, args):
    rows = []
    for choice, suite in zip(args.suites, suites, strict=True):
        name = f"{choice}.json"
        score = runs.recall(suite, args.saved / name) if args.saved else runs.check(suite, args.timeout)
        if args.save:
            runs.save(score, args.save / name)
        rows.append([suite.name, *score.cells, f"{sum(result['seconds'] for result in score.results):.1f}"])
    return Table(["Suite"], [*SCORE_COLUMNS, "Seconds summed over instances"], rows)


def differential(suites, args):
    rows = []
    for suite in suites:
        on, off = (runs.check(suite, args.timeout, *flags) for flags in ([], ["--no-differential"]))
        rows += [
            [suite.name, "on", *on.cells, "1.0"],
            [suite.name, "off", *off.cells, f"{off.seconds / on.seconds:.1f}"],
        ]
    return Table(["Suite", "Differential bounds"], [*SCORE_COLUMNS, "Time ratio"], rows)


def cegar(suites, args):
    rows = []
    for suite, name in product(suites, args.backends):
        backends = [make_backend(name), Cegar(make_backend(name))]
        bare, wrapped = runs.solve_each(suite, args.timeout, backends, args.jobs)
        label = f"`{PurePath(name.split()[-1].removeprefix(COMMAND_PREFIX)).name}`"
        rows.append([suite.name, label, "off", *bare.cells, "-", "-", "-", "-"])
        rows.append([suite.name, label, "on", *wrapped.cells, *_gains(wrapped, bare)])
    columns = [*PROCESSOR_COLUMNS, "Saved", "By the attack", "By the bounds", "On at most half"]
    return Table(["Suite", "Backend", "CEGAR"], columns, rows)


def _gains(score, bare):
    unaided = Counter(result["verdict"] for result in score.solved if not result["cegar"].rounds)
    sizes = [re.search(r"leaves (\d+) of (\d+)", result["notes"].replace(",", "")) for result in score.solved]
    halved = sum(2 * int(each[1]) <= int(each[2]) for each in sizes if each)
    return f"{1 - score.seconds / bare.seconds:.0%}", str(unaided["violated"]), str(unaided["holds"]), str(halved)


def beside_peers(suites, args):
    race, tools = peers.Race(args.timeout, args.stretch, args.log), args.tools or peers.installed()
    scores = []
    for suite in suites:
        with TemporaryDirectory() as scratch:
            if (queries := as_vnnlib(suite.thinned(args.most), Path(scratch))).items:
                scores.append({tool: race.score(tool, queries) for tool in tools})
    if scores and not args.stretch:
        draw_cactus(args.page.parent / "cactus.png", scores, args.timeout)
    rows = [
        [score.suite.name, tool, *score.cells, *_where_solved(score, by_tool.get("nesalc"))]
        for by_tool in scores
        for tool, score in by_tool.items()
    ]
    columns = PROCESSOR_COLUMNS if args.stretch else SCORE_COLUMNS
    return Table(["Suite", "Tool"], [*columns, "Seconds on those solved", "nesalc on the same"], rows)


def _where_solved(score, ours):
    solved = [index for index, result in enumerate(score.results) if result["verdict"] != "unknown"]
    return [f"{sum(each.results[index]['seconds'] for index in solved):.1f}" if each else "-" for each in (score, ours)]


SECTIONS = {
    "suites": whole_suites,
    "differential": differential,
    "cegar": cegar,
    "peers": beside_peers,
    "certificates": certificates,
    "rate": rate,
}
