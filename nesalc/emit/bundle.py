"""The files for a list of instances: their names, their headers, and the table that pairs queries with models."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import PurePath

from nesalc.diagnostics import Diagnostic, InputError, did_you_mean
from nesalc.emit.target import Job, TargetFiles, identifiers
from nesalc.ir.printer import constant_text
from nesalc.ir.query import Instance

# Each target's extension.
TARGETS = {"smtlib": ".smt2", "marabou": ".ipq", "vnnlib": ".vnnlib", "vnnlib2": ".vnnlib", "ir": ".ir"}

ONLY_UNSAT_CARRIES = "This is an abstraction of the property: only `unsat` carries over to it."

_DEFAULT_SECONDS = 300
_LONGEST_STEM = 100


@dataclass(frozen=True)
class Emitted:
    files: Mapping[str, bytes]  # By relative path.
    warnings: tuple[Diagnostic, ...] = ()


def emit(instances: Sequence[Instance], target: str, only_unsat_carries: bool = False) -> Emitted:
    """Raises `InputError` for all the instances that the target cannot express."""
    if target not in TARGETS:
        hint = did_you_mean(target, TARGETS) or f"choose from {', '.join(TARGETS)}"
        raise InputError.at(None, f"there is no target `{target}`", hint)
    products = _translate([Job(each, target, _header(each, only_unsat_carries)) for each in instances])
    stems = _stems(instances)
    files: dict[str, bytes] = {}
    stored: dict[bytes, str] = {}  # A family shares its models.
    table = io.StringIO()
    for instance, stem, product in zip(instances, stems, products, strict=True):
        files[stem + TARGETS[target]] = product.query.encode()
        if product.models:
            paths = [(name, stored.setdefault(model, f"onnx/{stem}/{name}.onnx")) for name, model in product.models]
            row = [paths[0][1] if len(paths) == 1 else repr(paths), stem + TARGETS[target]]
            csv.writer(table, lineterminator="\n").writerow([*row, f"{instance.time_limit or _DEFAULT_SECONDS:g}"])
    if stored:
        files |= {path: model for model, path in stored.items()} | {"instances.csv": table.getvalue().encode()}
    return Emitted(files, tuple(dict.fromkeys(warning for product in products for warning in product.warnings)))


def _translate(jobs: Sequence[Job]) -> list[TargetFiles]:
    products: list[TargetFiles] = []
    refusals: list[Diagnostic] = []
    for job in jobs:
        try:
            _check_whole_inputs(job)
            products.append(import_module(f"nesalc.emit.{job.target}").translate(job))
        except InputError as error:
            refusals += error.diagnostics
    if refusals:
        raise InputError(*dict.fromkeys(refusals))
    return products


def _check_whole_inputs(job: Job) -> None:
    if job.target not in ("smtlib", "ir") and (whole := [each for each in job.instance.query.inputs if each.whole]):
        what = "a category" if whole[0].one_hot else "a whole number or a truth value"
        job.refuse(
            f"its inputs are all real, but `{whole[0].name}` is {what}", "the target `smtlib` takes records and `int`"
        )


def _stems(instances: Sequence[Instance]) -> list[str]:
    """Several instances are numbered, so that their files sort in source order."""
    stems, digits = list(map(_stem, instances)), len(str(len(instances) - 1))
    if len(stems) > 1:
        stems = [f"{number:0{digits}}_{stem}" for number, stem in enumerate(stems)]
    return identifiers(stems, also=".-")


def _stem(instance: Instance) -> str:
    values = [
        f"{name}_{value if isinstance(value, str) else format(value.floats, 'g')}"
        for name, value in instance.parameters.items()
        if isinstance(value, str) or not value.shape
    ]
    return "_".join([instance.property.lstrip(".-"), *values])[:_LONGEST_STEM] or "query"


def _header(instance: Instance, only_unsat_carries: bool) -> tuple[str, ...]:
    values = ", ".join(
        f'{name} = "{value}"' if isinstance(value, str) else f"{name} = {constant_text(value)}"
        for name, value in instance.parameters.items()
    )
    place = PurePath(instance.span.file).name + (f":{instance.span.line}" if instance.span.line else "")
    return (
        f"Written by nesalc from {place}: property {instance.property}" + (f" for {values}" if values else ""),
        ONLY_UNSAT_CARRIES if only_unsat_carries else "The property holds if its violation is `unsat`.",
        *(f"Goal, line {clause.span.line}: {' '.join(clause.text.split())}" for clause in instance.clauses[:20]),
    )
