"""One run of a workflow: what it tells the user, what it read, and its workers."""

import hashlib
import inspect
import json
import os
import platform
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field, fields
from functools import cache, wraps
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from nimiss.data.findings import Findings
from nimiss.errors import InputError, listing, suggestion
from nimiss.io.folder import OutputFolder
from nimiss.options.base import Options
from nimiss.parallel import Progress, Runner, allocated_cores, one_blas_thread, open_runner, thread_map
from nimiss.version import __version__
from nimiss.workflows.result import Result

_WHERE_IT_RUNS = ("jobs", "scheduler")


@dataclass
class Run:
    """Only the command line gives `echo`, `progress` and `folder`: from Python a run is silent."""

    options: Options
    echo: Callable[[str], None] | None = None
    progress: Progress | None = None
    folder: OutputFolder | None = None
    notes: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    cleanup: ExitStack = field(default_factory=ExitStack)  # closes when the workflow ends
    _listed: list[tuple[str, str]] = field(default_factory=list)
    _inputs: dict[Path, None] = field(default_factory=dict)
    _provenance: dict[str, Any] = field(default_factory=dict)
    _runner: Runner | None = None

    @property
    def jobs(self) -> int:
        return self.options.jobs or allocated_cores()

    def say(self, text: str, people: Iterable[object] = ()) -> None:
        """Tell what was read or left out. `text` goes into the report, so name people only in `people`."""
        names = [str(person) for person in people]
        self.notes.append(text)
        self._listed += [(name, text) for name in names]
        if self.echo:
            self.echo(f"{text} ({listing(names, 5)})" if names else text)

    def caution(self, text: str) -> None:
        """Tell what a reader must know to trust the finding. It is shown beside the headline."""
        self.cautions.append(text)

    def record(self, *sources: Any) -> None:
        """Note input files, for `run.json` and for resuming. Anything that is not a file is passed over."""
        paths = (Path(source) for source in sources if isinstance(source, str | os.PathLike))
        self._inputs.update(dict.fromkeys(path for path in paths if path.is_file()))

    def start(self) -> Runner:
        """Begin the long work. Call it once all input is read and checked: until then the disk is untouched."""
        if self._runner is None:
            hashes = thread_map(_sha256, list(self._inputs), self.jobs)
            self._provenance["inputs"] = dict(zip(map(str, self._inputs), hashes, strict=True))
            self._runner = self.cleanup.enter_context(open_runner(self.jobs, self.options.scheduler))
            self._runner.progress = self.progress
            if self.folder:
                self.folder.claim(self._key(), self._inputs)
                self._runner.checkpoints = self.folder
        return self._runner

    def execute(self, function: Any, *inputs: Any) -> Result:
        """Run a function that `workflow` made."""
        options = {item.name: _plain(getattr(self.options, item.name)) for item in fields(self.options)}
        self._provenance = {
            "command": function.command,
            "arguments": _plain(inputs),
            "options": options,
            "seed": self.options.seed,
            "versions": _versions(),
        }
        with one_blas_thread(), self.cleanup:
            findings: Findings = function.__wrapped__(*inputs, options=self.options, run=self)
            self.start()
        if self._listed:
            findings.tables["people"] = pd.DataFrame(self._listed, columns=["subject", "note"])
        findings.options, findings.notes, findings.cautions = self.options, self.notes, self.cautions
        findings.provenance = self._provenance
        return Result(findings)

    def _key(self) -> str:
        options = {name: value for name, value in self._provenance["options"].items() if name not in _WHERE_IT_RUNS}
        return hashlib.sha256(json.dumps({**self._provenance, "options": options}).encode()).hexdigest()[:32]


def workflow(command: str, kind: type[Options]) -> Callable[[Callable[..., Findings]], Callable[..., Result]]:
    """Turn `function(inputs..., *, options, run) -> Findings` into `function(inputs..., **options) -> Result`."""

    def decorate(function: Callable[..., Findings]) -> Callable[..., Result]:
        parameters = inspect.signature(function).parameters.values()
        inputs = [parameter for parameter in parameters if parameter.kind is not parameter.KEYWORD_ONLY]
        keywords = [
            inspect.Parameter(item.name, inspect.Parameter.KEYWORD_ONLY, default=item.default) for item in fields(kind)
        ]
        signature = inspect.Signature([*inputs, *keywords], return_annotation=Result)

        @wraps(function)
        def public(*args: Any, **given: Any) -> Result:
            for name in given.keys() - signature.parameters.keys():
                hint = suggestion(name, signature.parameters)
                raise InputError(f"{function.__name__}() has no option '{name}'. {hint}")
            bound = signature.bind(*args, **given)
            return Run(kind(**bound.kwargs)).execute(public, *bound.args)

        vars(public).update(__signature__=signature, command=command, options=kind)
        return public

    return decorate


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "scipy", "pandas", "numba", "scikit-learn")}
    return {"nimiss": __version__, "python": platform.python_version(), **libraries}


def _plain(value: Any) -> Any:
    """An option or input as JSON. Data in memory is described, not copied."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return f"<{type(value).__name__} {getattr(value, 'shape', '')} in memory>"
