"""The result of `nesalc repair`, as text and as JSON."""

from dataclasses import asdict
from pathlib import Path

from nesalc.driver import naming
from nesalc.outcome import Verdict
from nesalc.report import wording
from nesalc.report.json import diagnostic_fields, document
from nesalc.report.style import Paint, counted, duration
from nesalc.training.result import Cost, Repair, Round

_NAMED = 3


def render_round(each: Round) -> str:
    name = f"after round {each.number}" if each.number else "the original"
    doubtful = [naming.title(r.property, r.instance) for r in each.results if r.verdict is not Verdict.HOLDS]
    names = f" ({', '.join(doubtful[:_NAMED])}{', ...' * (len(doubtful) > _NAMED)})" if doubtful else ""
    return f"{name}: {wording.tally(each.results) or 'no verdict'}{names}"


def render_repair(repair: Repair, output: Path, paint: Paint) -> str:
    effort = paint(f"{counted(repair.rounds, 'round')}, {duration(repair.seconds)}", "dim")
    if not repair:
        return f"{paint('? not repaired', 'yellow')}: {repair.reason}  {effort}\n  no file was written"
    proof = "certified" if all(each.certified for each in repair.results) else "proved"
    lines = [f"{paint('✓', 'green')} {output}: {counted(len(repair.results), 'instance')} {proof}  {effort}"]
    if not repair.layers:
        return f"{lines[0]}\n  no weight had to change"
    lines.append(f"  changed {counted(len(repair.layers), 'layer')}: {', '.join(repair.layers)}")
    if repair.cost is None:
        return "\n".join([*lines, "  one row is too few to tell what it cost"])
    lines.append(f"  on {counted(repair.cost.rows, 'row')} held out from training:")
    return "\n".join([*lines, *(f"    {name:21}{value}" for name, value in _costs(repair.cost))])


def _costs(cost: Cost) -> list[tuple[str, str]]:
    rows = []
    if cost.accuracy is not None:
        rows.append(("accuracy", "{:.2%} before, {:.2%} after".format(*cost.accuracy)))
    if cost.error is not None:
        rows.append(("RMS error", "{:.4g} before, {:.4g} after".format(*cost.error)))
    shares = ("same argmax", cost.same_argmax), ("same argmin", cost.same_argmin)
    rows += [(name, f"{share:.2%}") for name, share in shares if share is not None]
    return [*rows, ("change of an output", f"{cost.mean_change:.3g} on average, {cost.largest_change:.3g} at most")]


def render_repair_json(repair: Repair, output: Path) -> str:
    names = "file", "property", "instance", "verdict", "vacuous", "certified"
    return document(
        repaired=bool(repair),
        model=str(output) if repair else None,
        reason=repair.reason,
        layers=repair.layers,
        cost=repair.cost and asdict(repair.cost),
        rounds=repair.rounds,
        seconds=round(repair.seconds, 4),
        results=[{name: getattr(each, name) for name in names} for each in repair.results],
        warnings=list(map(diagnostic_fields, repair.warnings)),
    )
