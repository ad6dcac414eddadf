"""From a program and an expression to its range in each instance."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from nesalc.diagnostics import InputError, Span
from nesalc.driver.load import choices, unknown_names
from nesalc.driver.options import DEFAULT_TIMEOUT, LoadOptions, RunOptions
from nesalc.driver.result import plain_numbers
from nesalc.engine.strategy import Options
from nesalc.floats.arrays import check_device
from nesalc.ir import build
from nesalc.ir.query import Instance
from nesalc.ranges.crew import Crew
from nesalc.ranges.minimum import Objective, Standing
from nesalc.ranges.result import End, Extent
from nesalc.ranges.search import Settings
from nesalc.semantics import CompileOptions, Source, compile_program
from nesalc.semantics.measures import MEASURED
from nesalc.semantics.options import Measure

DEFAULT_TOLERANCE = 0.001
SIGNS = {"both": (1, -1), "min": (1,), "max": (-1,)}
_EMPTY = "no input meets the conditions"


class Ranges:
    """Instances that ask the same, since they differ only in their postcondition, share one search."""

    def __init__(
        self, source: Source, measure: Measure, end: str, tolerance: float, loading: LoadOptions, options: RunOptions
    ) -> None:
        if not 0 <= tolerance < math.inf:
            raise InputError.at(None, f"the tolerance must be a number of at least 0, not {tolerance}")
        if end not in SIGNS:
            raise InputError.at(None, f"there is no end `{end}`", choices(end, SIGNS))
        check_device(options.device)
        self._compile(source, measure, loading)
        self._signs, self._options = SIGNS[end], options
        self._settings = Settings(tolerance, Options(options.device, options.differential), options.certify)
        firsts: dict[object, int] = {}
        objectives: list[Objective] = []
        self._firsts = []
        for query in (instance.query for instance in self._instances):
            value = query.outputs[MEASURED].node
            self._firsts.append(firsts.setdefault((query.inputs, query.precondition, value), len(objectives)))
            if self._firsts[-1] == len(objectives):
                objectives += [Objective(query, value if sign > 0 else build.negate(value)) for sign in self._signs]
        self._crew = Crew(objectives, len(self._signs), options.timeout or DEFAULT_TIMEOUT, options.cores)

    def _compile(self, source: Source, measure: Measure, loading: LoadOptions) -> None:
        given = CompileOptions(loading.defines, loading.only, loading.models, loading.arrays)
        if loading.only is None and len(names := compile_program(source, replace(given, only="")).properties) != 1:
            if not names:
                raise InputError.at(Span(str(source.path)), "the file has no property", "add a `property`")
            hint = f"with --only, {choices('', names)}"
            raise InputError.at(Span(str(source.path)), "say in which property's names the expression is", hint)
        compilation = compile_program(source, replace(given, measure=measure))
        if faults := unknown_names(loading, compilation.names, compilation.properties):
            raise InputError(*faults)
        self._instances, self.warnings = compilation.instances, compilation.warnings

    def narrow(self) -> Iterator[Extent]:
        """In order, each as soon as those before it are in."""
        # CUDA does not survive a fork.
        method = self._options.start_method if self._options.device == "cpu" else "spawn"
        done: set[int] = set()
        with closing(self._crew.run(self._settings, method)) as finished:
            for place, first in enumerate(self._firsts):
                while not done.issuperset(range(first, first + len(self._signs))):
                    done.add(next(finished))
                yield self._extent(place)

    def extents(self) -> list[Extent]:
        """As far as the searches have got."""
        return [self._extent(place) for place in range(len(self._firsts))]

    def _extent(self, place: int) -> Extent:
        instance, own = self._instances[place], slice(first := self._firsts[place], first + len(self._signs))
        standings, seconds = self._crew.standings[own], self._crew.seconds[own]
        is_empty = any(each.proved == math.inf for each in standings)
        ends = {}
        for sign, standing, other in zip(self._signs, standings, standings[::-1], strict=True):
            if other is not standing and other.point is not None and -other.attained < standing.attained:
                standing = replace(standing, attained=-other.attained, point=other.point)
            ends[sign] = self._end(instance, Standing(reason=_EMPTY) if is_empty else standing, sign)
        parameters = {name: plain_numbers(value) for name, value in instance.parameters.items()}
        total = sum(seconds) if self._options.cores == 1 else max(seconds)
        return Extent(instance.file, instance.property, parameters, ends.get(1), ends.get(-1), is_empty, total)

    def _end(self, instance: Instance, standing: Standing, sign: int) -> End:
        # The value was rounded to the nearest double, and the proved end outward.
        ends = min(standing.proved, standing.attained), standing.attained
        proved, attained = (sign * each + 0.0 if math.isfinite(each) else None for each in ends)
        point, is_finished = standing.point, standing.is_within(self._settings.tolerance)
        inputs = None
        if point is not None:
            inputs = {each.name: point[each.name].floats.reshape(each.shape) for each in instance.query.inputs}
        is_certified = self._settings.certify and proved is not None
        return End(proved, attained, inputs, point, is_finished, is_certified, None if is_finished else standing.reason)
