"""The measurements. Each takes the suites and the command's arguments, and gives a table."""

from itertools import product

from nesalc.backends.registry import make_backend
from nesalc.passes.cegar import Cegar, InputSet
from tests.benchmarks import peers, runs
from tests.benchmarks.page import Table, draw_cactus
from tests.benchmarks.suites import SCORE_COLUMNS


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
        backends = [make_backend(name), *(Cegar(make_backend(name), kind) for kind in InputSet)]
        bare, *wrapped = runs.solve_each(suite, args.timeout, backends, args.jobs)
        rows.append([suite.name, f"`{name}`", "off", *bare.cells, "-", "-", "-"])
        for kind, score in zip(InputSet, wrapped, strict=True):
            rows.append([suite.name, f"`{name}`", f"{kind} inputs", *score.cells, *_gains(score, bare)])
    columns = [*SCORE_COLUMNS, "Time saved", "Solved on a smaller query", "Solved by the input set"]
    return Table(["Suite", "Backend", "CEGAR"], columns, rows)


def _gains(score, bare):
    sizes = [result["cegar"] for result in score.solved]
    smaller, unaided = sum(each.abstract < each.neurons for each in sizes), sum(not each.rounds for each in sizes)
    return f"{1 - score.seconds / bare.seconds:.0%}", str(smaller), str(unaided)


def beside_peers(suites, args):
    scores = [{tool: peers.race(tool, suite, args.timeout) for tool in peers.installed()} for suite in suites]
    draw_cactus(args.page.parent / "cactus.png", scores, args.timeout)
    rows = [
        [score.suite.name, tool, *score.cells, *_where_solved(score, by_tool["nesalc"])]
        for by_tool in scores
        for tool, score in by_tool.items()
    ]
    return Table(["Suite", "Tool"], [*SCORE_COLUMNS, "Seconds on those solved", "nesalc on the same"], rows)


def _where_solved(score, ours):
    solved = [index for index, result in enumerate(score.results) if result["verdict"] != "unknown"]
    return [f"{sum(each.results[index]['seconds'] for index in solved):.1f}" for each in (score, ours)]


SECTIONS = {"suites": whole_suites, "differential": differential, "cegar": cegar, "peers": beside_peers}
