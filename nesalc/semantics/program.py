"""Compiling a whole program."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from nesalc.diagnostics import Diagnostic, InputError
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import FALSE, TRUE
from nesalc.ir.query import Instance
from nesalc.semantics.evaluate import Evaluator
from nesalc.semantics.family import Family, Instances, assignments
from nesalc.semantics.faults import Log
from nesalc.semantics.measures import MeasureBuilder
from nesalc.semantics.modules import Loader
from nesalc.semantics.options import CompileOptions
from nesalc.semantics.properties import InstanceBuilder
from nesalc.semantics.resolve import Namespace, Resolver, declared_twice
from nesalc.semantics.scope import Scope
from nesalc.semantics.symbols import Kind, Reference, Symbol
from nesalc.semantics.values import Constant, Truth, as_exact
from nesalc.syntax import ast
from nesalc.syntax.parser import MOST_ERRORS, parse
from nesalc.syntax.source import Source


@dataclass(frozen=True)
class Compilation:
    instances: Sequence[Instance]  # In source order. A large family is built as it is read, so iterate; do not copy.
    warnings: tuple[Diagnostic, ...]  # And notes.
    dependencies: tuple[Path, ...]  # The program, and the imports, networks and data that it reads.
    names: frozenset[str]  # What `defines` can set.
    properties: tuple[str, ...]  # All of them, whatever `only` says.
    sources: Mapping[str, str]  # Each property's text.
    variables: Mapping[str, tuple[str, ...]]  # Each property's family variables.
    constants: Mapping[str, Exact | bool]  # The value of each `const` that the program sees, as `defines` leaves it.


def compile_program(source: Source, options: CompileOptions | None = None) -> Compilation:
    """Raises `InputError` with all the program's errors."""
    return Analysis(source, options or CompileOptions()).compilation()


class Analysis:
    """What could be learnt about a program, faulty or not."""

    def __init__(self, source: Source, options: CompileOptions) -> None:
        self.source, self._options = source, options
        self._log = Log()
        self._loader = Loader(options, self._log)
        self._properties: dict[str, Symbol] = {}
        self._families: list[Family] = []
        self.program = parse(source)
        self.symbols = self._loader.load(source, self.program, self._property).symbols
        self.references = self._loader.references

    @property
    def errors(self) -> list[Diagnostic]:
        """Imported files first, since their errors may explain the program's."""

        def place(error: Diagnostic) -> tuple[int, int]:
            span = error.span
            return (span.line, span.column) if span and span.file == str(self.source.path) else (0, 0)

        return sorted(self._log.of("error"), key=place)[:MOST_ERRORS]

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        return (*self._log.of("warning"), *self._log.of("note"))

    def compilation(self) -> Compilation:
        if self.errors:
            raise InputError(*self.errors)
        self._log.raise_if_interrupted()
        nodes: dict[str, ast.Property] = {name: symbol.value for name, symbol in self._properties.items()}
        return Compilation(
            instances=Instances(self._families),
            warnings=self.warnings,
            dependencies=tuple({self.source.path: None} | self._loader.binder.files),
            names=frozenset(self._loader.settable),
            properties=tuple(nodes),
            sources={name: self.source.excerpt(node) for name, node in nodes.items()},
            variables={name: tuple(loop.variable.text for loop in node.family) for name, node in nodes.items()},
            constants=dict(self._constants()),
        )

    def _constants(self) -> Iterator[tuple[str, Exact | bool]]:
        for name, symbol in self.symbols.items():
            if symbol.kind is Kind.CONST and not symbol.is_standard:
                if isinstance(symbol.value, Constant):
                    yield name, as_exact(symbol.value)
                elif isinstance(symbol.value, Truth) and symbol.value.formula in (TRUE, FALSE):
                    yield name, symbol.value.formula == TRUE

    def _property(self, node: ast.Property, namespace: Namespace) -> None:
        name = node.name.text
        if name in self._properties:
            self._log.add(declared_twice(self.source, node.name, self._properties[name]))
        self._properties[name] = Symbol(name, Kind.PROPERTY, self.source, node.name, node)
        self._loader.references.append(Reference(self.source, node.name, self._properties[name]))
        resolver = Resolver(namespace, self._log, self._loader.references)
        resolver.property(node)
        if self._options.only not in (None, name):
            return
        scope, evaluator = Scope(self.source, resolver.captured), Evaluator(self._log)
        builder = InstanceBuilder(node, scope, evaluator, self._log)
        with self._log.recovering():
            if (measure := self._options.measure) is not None:
                builder = MeasureBuilder(node, scope, evaluator, self._log)
                builder.resolve(measure, namespace, resolver.locals)
            rows = assignments(node.family, scope, evaluator, self._options.pinned)
            build = builder.build_in_floats if self._options.arithmetic == "float" else builder.build
            self._families.append(Family(rows[: self._options.sample], build))
        for local in resolver.locals.values():
            local.value = builder.latest.values.get(local.name)
