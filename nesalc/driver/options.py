"""What to load, and how to run it."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from nesalc.diagnostics import InputError
from nesalc.ir.exact import Array
from nesalc.ir.query import Instance
from nesalc.outcome import Backend
from nesalc.processes.child import START_METHOD

DEFAULT_TIMEOUT = 300.0
ARITHMETICS = ("real", "float")


@dataclass(frozen=True)
class LoadOptions:
    defines: Mapping[str, str] = field(default_factory=dict)
    only: str | None = None
    networks: Mapping[str | None, Path] = field(default_factory=dict)  # Of VNN-LIB queries.
    strict_types: bool = False
    models: Mapping[str, bytes] = field(default_factory=dict)  # In place of a program's networks, by name.
    arrays: Mapping[str, Array] = field(default_factory=dict)  # In place of its data.
    changing: tuple[str, ...] = ()  # Networks that are to be trained, as in `CompileOptions`.
    arithmetic: str = "real"


@dataclass(frozen=True)
class RunOptions:
    backend: str = "auto"
    timeout: float | None = None  # For each instance, in place of its own limit.
    jobs: int | None = None  # Every core by default.
    device: str = "cpu"
    differential: bool = True
    cegar: bool = False
    lemmas: Callable[[Backend], Backend] | None = None  # Wraps the backend in the pass that uses inferred rules.
    box_lemmas: bool = False
    cache: Path | None = None
    scheduler: str | None = None  # The address of a Dask cluster.
    references: bool = False  # Whether counterexamples carry the centre of their region, for pictures.
    worst: bool = False  # Whether to search on for the counterexample that breaks the property by the most.
    counterexamples: int = 1  # How many to look for, unlike each other.
    start_method: str = START_METHOD
    certify: bool = False  # Whether a proof counts only once the auditor accepts its certificate.
    certificates: Path | None = None  # Where they are kept. This implies `certify`.
    audit_only: bool = False  # Whether to check the stored certificates, and search for nothing.

    @property
    def certifies(self) -> bool:
        return self.certify or self.certificates is not None

    @property
    def cores(self) -> int:
        if self.jobs is not None:
            return self.jobs
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

    @property
    def searches_on(self) -> bool:
        """Whether there is more to do once a counterexample is found."""
        return self.worst or self.counterexamples > 1

    def time_limit(self, instance: Instance) -> float:
        return next(limit for limit in (self.timeout, instance.time_limit, DEFAULT_TIMEOUT) if limit is not None)

    @property
    def obstacle_to_floats(self) -> str | None:
        """The flag that cannot express floating point, if there is one."""
        passes = {"--cegar": self.cegar, "--rules": self.lemmas, "--lemmas": self.box_lemmas}
        flags = {f"--backend {self.backend}": self.backend not in ("auto", "native"), **passes}
        return next((flag for flag, is_given in flags.items() if is_given), None)

    def require_arithmetic(self, arithmetic: str) -> None:
        if arithmetic == "float" and (flag := self.obstacle_to_floats):
            raise InputError.at(None, f"`{flag}` cannot express `--arithmetic float`", "leave out one of the two")

    def make_backend(self) -> Backend:
        """The chosen backend inside its passes. Raises `InputError` if it cannot run here."""
        from nesalc.backends.registry import make_backend

        backend = make_backend(self.backend, device=self.device, differential=self.differential)
        if self.cegar:
            from nesalc.passes.cegar import Cegar

            backend = Cegar(backend)
        if self.box_lemmas:
            from nesalc.passes.box_lemmas import WithBoxLemmas

            backend = WithBoxLemmas(backend)
        return backend if self.lemmas is None else self.lemmas(backend)
