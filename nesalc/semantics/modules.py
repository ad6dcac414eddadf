"""The declarations of a file, in order, and the files that it imports."""

import os
from collections import ChainMap
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

from nesalc import limits
from nesalc.diagnostics import did_you_mean
from nesalc.semantics.bindings import Binder, reported_at
from nesalc.semantics.evaluate import TOO_LONG, Evaluator, any_value
from nesalc.semantics.faults import Log, already_reported
from nesalc.semantics.options import CompileOptions
from nesalc.semantics.record_types import record_type
from nesalc.semantics.resolve import Namespace, Resolver, declared_twice
from nesalc.semantics.scope import Scope
from nesalc.semantics.symbols import BUILTIN_SYMBOLS, Function, Kind, Reference, Symbol, is_standard
from nesalc.semantics.values import Value, as_scalar, cheapest
from nesalc.syntax import ast
from nesalc.syntax.parser import ParsedFile, parse, parse_expression
from nesalc.syntax.source import Source
from nesalc.syntax.standard import module_names, parsed_module

OnProperty = Callable[[ast.Property, Namespace], None]
_KINDS = {
    ast.Network: Kind.NETWORK,
    ast.Data: Kind.DATA,
    ast.Const: Kind.CONST,
    ast.Definition: Kind.DEF,
    ast.RecordDeclaration: Kind.RECORD,
}


class Loader:
    """Each file sees only its own declarations and imports, and is loaded once."""

    def __init__(self, options: CompileOptions, log: Log) -> None:
        self._options, self._log = options, log
        self._loaded: dict[str, Namespace] = {}
        self._loading: dict[str, Source] = {}
        self.binder = Binder(options, log)
        self.references: list[Reference] = []
        self.settable: set[str] = set()
        self._outermost = BUILTIN_SYMBOLS
        self._outermost = self.load(*parsed_module("prelude")).symbols

    def load(self, source: Source, program: ParsedFile, on_property: OnProperty | None = None) -> Namespace:
        identity = os.path.realpath(source.path)
        self._loading[identity] = source
        self._log.add(*program.errors)
        named = [each.name for each in program.declarations if isinstance(each, ast.Named) and type(each) in _KINDS]
        namespace = Namespace(source, dict(self._outermost), {name.text: name for name in named})
        for node in program.declarations:
            if isinstance(node, ast.Import):
                self._import(node, namespace)
            elif isinstance(node, ast.Unparsed):
                self._skip(node, namespace)
            elif isinstance(node, ast.Property):
                if on_property is not None:
                    on_property(node, namespace)
            elif isinstance(node, ast.Named):
                self._declare(node, namespace)
        del self._loading[identity]
        self._loaded[identity] = namespace
        return namespace

    def _import(self, node: ast.Import, namespace: Namespace) -> None:
        imported = None
        with self._log.recovering():
            imported = self._module(node.module, namespace.source)
            for symbol in imported.symbols.values():
                if symbol is not self._outermost.get(symbol.name):
                    self._enter(symbol, node.module, namespace)
        namespace.is_complete &= imported is not None and imported.is_complete

    def _module(self, module: ast.Name | ast.String, importer: Source) -> Namespace:
        if isinstance(module, ast.Name):
            if module.text not in module_names():
                hint = did_you_mean(module.text, module_names()) or f'for a file, write `import "{module.text}.nesal"`'
                raise importer.error(module, f"the standard library has no module `{module.text}`", hint)
            source, program = parsed_module(module.text)
            return self._loaded.get(os.path.realpath(source.path)) or self.load(source, program)
        path = importer.path.parent / module.text
        with reported_at(importer.span(module)):
            source = Source.read(path)
        self.binder.files[path] = None
        identity = os.path.realpath(path)
        if identity in self._loading:
            cycle = [each.path.name for each in self._loading.values()][list(self._loading).index(identity) :]
            raise importer.error(module, f"these files import each other: {' -> '.join([*cycle, path.name])}")
        if len(self._loading) > limits.NESTING:
            raise importer.error(module, f"imports are nested more deeply than the limit of {limits.NESTING} levels")
        return self._loaded.get(identity) or self.load(source, parse(source))

    def _skip(self, node: ast.Unparsed, namespace: Namespace) -> None:
        if node.keyword == "import":
            namespace.is_complete = False
        elif node.keyword != "property" and node.name is not None:
            self._enter(Symbol(node.name.text, Kind(node.keyword), namespace.source, node.name), node.name, namespace)

    def _declare(self, node: ast.Named, namespace: Namespace) -> None:
        symbol = Symbol(node.name.text, _KINDS[type(node)], namespace.source, node.name)
        if not symbol.is_standard and symbol.kind not in (Kind.DEF, Kind.RECORD):
            self.settable.add(symbol.name)
        with self._log.recovering():
            symbol.value = self._value(node, namespace)
        self.references.append(Reference(namespace.source, node.name, symbol))
        self._enter(symbol, node.name, namespace)

    def _enter(self, symbol: Symbol, place: ast.Node, namespace: Namespace) -> None:
        earlier = namespace.symbols.get(symbol.name)
        if earlier is None or earlier.is_standard:
            namespace.symbols[symbol.name] = symbol
        elif earlier is not symbol and not symbol.is_standard:
            self._log.add(declared_twice(namespace.source, place, earlier))

    def _value(self, node: ast.Named, namespace: Namespace) -> Any:
        match node:
            case ast.Network():
                return self.binder.network(node, namespace.source)
            case ast.RecordDeclaration():
                return record_type(node, namespace.source, partial(self._limit, namespace))
            case ast.Data(record=ast.Name() as name):
                if (record := Resolver(namespace, self._log, self.references).record_type(name)) is None:
                    raise already_reported()
                return self.binder.rows(node, record, namespace.source)
            case ast.Data():
                return self.binder.data(node, namespace.source)
            case ast.Const():
                return self._constant(node, namespace)
            case ast.Definition():
                return self._function(node, namespace)

    def _limit(self, namespace: Namespace, node: ast.Node) -> Fraction:
        resolver = Resolver(namespace, self._log, self.references)
        resolver.expression(node, ChainMap())
        scope = Scope(namespace.source, resolver.captured)
        return Fraction(Evaluator(self._log).evaluate(node, scope, partial(as_scalar, role="the end of a range")))

    def _function(self, node: ast.Definition, namespace: Namespace) -> Function:
        resolver = Resolver(namespace, self._log, self.references, node.name.text)
        resolver.definition(node)
        if resolver.cost > limits.EXPANSION:
            raise namespace.source.error(node.name, TOO_LONG)
        return Function(node, namespace.source, resolver.captured, resolver.cost)

    def _constant(self, node: ast.Const, namespace: Namespace) -> Value:
        name, expression = node.name.text, node.value
        options = CompileOptions() if is_standard(namespace.source) else self._options
        if name in options.pinned:
            return cheapest(options.pinned[name])
        if name in options.defines:
            source, expression = parse_expression(name, options.defines[name])
            namespace = replace(namespace, source=source, upcoming={})
        resolver = Resolver(namespace, self._log, self.references, name)
        resolver.expression(expression, ChainMap())
        return Evaluator(self._log).evaluate(expression, Scope(namespace.source, resolver.captured), any_value)
