"""`nesalc inspect`: a network's inputs, outputs and the tensors one can cut at."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from nesalc.networks.summary import Summary, TensorSummary, summarize


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("network", type=Path, metavar="NETWORK", help="an .onnx or .nnet file")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--format", choices=("text", "json"), default="text", help="default: text")
    output.add_argument(
        "--record",
        nargs="?",
        const="",
        metavar="TABLE",
        help="draft the record that the network takes, with the ranges and categories of a CSV file",
    )


def run(args: argparse.Namespace) -> int:
    """A network that cannot be imported whole is listed before its error, since the list shows where to cut it."""
    if args.record is not None:
        return _draft(args.network, Path(args.record) if args.record else None)
    summary = summarize(args.network)
    print(_json(summary) if args.format == "json" else "\n".join(_text(args.network, summary)), flush=True)
    if summary.fault is not None:
        raise summary.fault
    return 0


def _draft(network: Path, table: Path | None) -> int:
    from nesalc.report.diagnostics import print_diagnostics
    from nesalc.semantics.drafts import draft_record

    draft = draft_record(network, table)
    print(draft.text, end="", flush=True)
    print_diagnostics(draft.warnings)
    return 0


def _json(summary: Summary) -> str:
    groups = {"inputs": summary.inputs, "outputs": summary.outputs, "tensors": summary.inner}
    listed = {title: list(map(asdict, tensors)) for title, tensors in groups.items()}
    sizes = {"weights": summary.weights, "trees": summary.trees}
    return json.dumps({"version": 1, "opset": summary.opset, **sizes, **listed}, indent=1)


def _text(path: Path, summary: Summary) -> Iterator[str]:
    trees = f"{summary.trees:,} tree{'s' * (summary.trees > 1)}, " if summary.trees else ""
    yield f"{path}: {trees}{summary.weights:,} weights, opset {summary.opset}"
    groups = {
        "inputs": [_row(each, each.type or "") for each in summary.inputs],
        "outputs": [_row(each, each.type or "") for each in summary.outputs],
        "tensors to cut at": [_row(e, e.operator or "", "from, to" if e.can_start else "to") for e in summary.inner],
    }
    widths = [max(len(row[column]) for rows in groups.values() for row in rows) for column in range(4)]
    for title, rows in groups.items():
        yield from ["", title] if rows else []
        yield from (f"  {'  '.join(map(str.ljust, row, widths))}".rstrip() for row in rows)
    if summary.remarks:
        yield "\nstated in the file, but not applied"
        yield from (f"  {what}: {', '.join(map(str, values))}" for what, values in summary.remarks.items())


def _row(tensor: TensorSummary, kind: str, keywords: str = "") -> tuple[str, str, str, str]:
    shape = "?" if tensor.shape is None else str(list(tensor.shape))
    return json.dumps(tensor.name, ensure_ascii=False), shape, kind, keywords
