"""Runs units of work on threads, processes or Dask, in order, with progress and checkpoints."""

import os
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Protocol, TypeVar

from nimiss.errors import InputError
from nimiss.processes import can_start_processes, process_pool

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
        self,
        label: str,
        function: Callable[[Any, Any], Arrays],
        shared: Any,
        units: Sequence[Any],
        *,
        holds_gil: bool = False,
    ) -> Iterator[Arrays]:
        """Yield `function(shared, unit)` for each unit, in order.

        The function stands at module level and returns a flat dict of arrays without objects, so that it can
        travel to a worker and its answer can be stored. Units depend on the data alone, never on `workers`.
        Long work that `holds_gil` goes to processes in place of threads, each with a copy of `shared`.
        """
        self._stages += 1
        stage = self._stages
        in_flight: deque[tuple[str | None, Future[Arrays]]] = deque()
        with self._submitter(function, shared, min(self.workers, len(units)) if holds_gil else 0) as submit:
            for done in range(len(units)):
                if self.progress:
                    self.progress(label, done, len(units))
                for index in range(done + len(in_flight), min(done + 2 * self.workers, len(units))):
                    stored = self.checkpoints.load(f"{stage}-{index}") if self.checkpoints else None
                    in_flight.append(
                        (f"{stage}-{index}", submit(units[index])) if stored is None else (None, _finished(stored))
                    )
                unsaved, future = in_flight.popleft()
                arrays = future.result()
                if unsaved and self.checkpoints:
                    self.checkpoints.save(unsaved, arrays)
                yield arrays
        if self.progress:
            self.progress(label, len(units), len(units))

    @contextmanager
    def _submitter(
        self, function: Callable[[Any, Any], Arrays], shared: Any, processes: int
    ) -> Iterator[Callable[[Any], Future[Arrays]]]:
        if (executor := self.executor) is None:
            yield lambda unit: _finished(function(shared, unit))
        elif self.share:
            sent = self.share(shared)
            yield lambda unit: executor.submit(_on_worker, function, sent, unit)
        elif processes > 1 and can_start_processes():
            with process_pool(partial(_on_worker, function, shared), processes) as submit:
                yield submit
        else:
            yield lambda unit: executor.submit(function, shared, unit)


def _finished(arrays: Arrays) -> Future[Arrays]:
    future: Future[Arrays] = Future()
    future.set_result(arrays)
    return future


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
                share=partial(_send, client),
            )
    elif jobs == 1:
        yield Runner()
    else:
        pool = ThreadPoolExecutor(jobs)
        try:
            yield Runner(pool, workers=jobs)
        finally:
            pool.shutdown(cancel_futures=True)


def _send(client: Any, shared: Any) -> Any:
    """Put a copy on every worker, as the answer of a task. A scatter would fail or hang if a worker died in it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        sent = client.submit(partial(_itself, shared), pure=False)  # Dask would search an argument for futures
    anywhere = {"pure": False, "allow_other_workers": True}
    client.gather([client.submit(id, sent, workers=[worker], **anywhere) for worker in client.nthreads()])
    return sent


def _itself(value: Any) -> Any:
    return value


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs Dask: run pip install ".[cluster]" in the nimiss folder.') from None
    try:
        return Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from None
