"""Runs units of work on threads or on Dask, in order, with progress and checkpoints."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol, TypeVar

from nimiss.errors import InputError

Value = TypeVar("Value")
Arrays = dict[str, Any]
Progress = Callable[[str, int, int], None]
_CONNECT_SECONDS = 10


class Checkpoints(Protocol):
    def load(self, name: str) -> Arrays | None: ...
    def save(self, name: str, arrays: Arrays) -> None: ...


@dataclass
class Runner:
    """`Runner()` works in the calling thread: use that inside a unit of work."""

    executor: Executor | None = None
    workers: int = 1
    share: Callable[[Any], Any] | None = None
    progress: Progress | None = None
    checkpoints: Checkpoints | None = None
    _stages: int = 0

    def map(
        self, label: str, function: Callable[[Any, Any], Arrays], shared: Any, units: Sequence[Any]
    ) -> Iterator[Arrays]:
        """Yield `function(shared, unit)` for each unit, in order.

        The function stands at module level and returns a flat dict of arrays without objects, so that it can
        travel to a worker and its answer can be stored. Units depend on the data alone, never on `workers`.
        """
        self._stages += 1
        stage = self._stages
        if self.share:
            shared = self.share(shared)
        in_flight: deque[tuple[str | None, Future[Arrays]]] = deque()
        for done in range(len(units)):
            if self.progress:
                self.progress(label, done, len(units))
            for index in range(done + len(in_flight), min(done + 2 * self.workers, len(units))):
                in_flight.append(self._begin(f"{stage}-{index}", function, shared, units[index]))
            unsaved, future = in_flight.popleft()
            arrays = future.result()
            if unsaved and self.checkpoints:
                self.checkpoints.save(unsaved, arrays)
            yield arrays
        if self.progress:
            self.progress(label, len(units), len(units))

    def _begin(
        self, name: str, function: Callable[[Any, Any], Arrays], shared: Any, unit: Any
    ) -> tuple[str | None, Future[Arrays]]:
        stored = self.checkpoints.load(name) if self.checkpoints else None
        if stored is None and self.executor:
            task = (_on_worker, function) if self.share else (function,)
            return name, self.executor.submit(*task, shared, unit)
        future: Future[Arrays] = Future()
        future.set_result(function(shared, unit) if stored is None else stored)
        return name if stored is None else None, future


def allocated_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_map(function: Callable[[Any], Value], items: Sequence[Any], jobs: int) -> list[Value]:
    """For reading and writing files, which stays on this machine and needs no checkpoint."""
    pool = ThreadPoolExecutor(jobs)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy has its own BLAS, which must be loaded to be limited)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def one_blas_thread() -> Any:
    """A threaded BLAS sums in an order that depends on the machine, and fights our own threads."""
    return _thread_pools().limit(limits=1)


def _on_worker(function: Callable[[Any, Any], Arrays], shared: Any, unit: Any) -> Arrays:
    one_blas_thread()
    return function(shared, unit)


@contextmanager
def open_runner(jobs: int, scheduler: str | None) -> Iterator[Runner]:
    if scheduler:
        with _connect(scheduler) as client:
            yield Runner(
                client.get_executor(pure=False),
                workers=max(jobs, sum(client.nthreads().values())),
                share=lambda shared: client.scatter([shared], broadcast=True, hash=False)[0],
            )
    elif jobs == 1:
        yield Runner()
    else:
        pool = ThreadPoolExecutor(jobs)
        try:
            yield Runner(pool, workers=jobs)
        finally:
            pool.shutdown(cancel_futures=True)


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs Dask: run pip install ".[cluster]" in the nimiss folder.') from None
    try:
        return Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from None
