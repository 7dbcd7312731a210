"""A pool of processes for work that threads cannot share. Unlike Python's own, loky's needs no guard in a script."""

import os
import pickle
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

_work: Callable[[Any], Any]  # in a worker


def can_start_processes() -> bool:
    """Not inside a worker of the user's own multiprocessing.Pool."""
    from multiprocessing import current_process

    return not current_process().daemon


@contextmanager
def process_pool(work: Callable[[Any], Any], size: int) -> Iterator[Callable[[Any], Future[Any]]]:
    """Gives a function that submits `work(unit)`. `work`, with the data that it holds, is sent once."""
    from loky import ProcessPoolExecutor

    with tempfile.TemporaryDirectory(prefix="nimiss-") as folder:
        # Sent through loky's pipe, the data would start workers one by one, and block for ever if one died.
        parcel = Path(folder) / "work"
        parcel.write_bytes(pickle.dumps(work, protocol=5))
        pool = ProcessPoolExecutor(size, initializer=_start, initargs=(parcel, os.getpid()))
        try:
            # Ctrl-C reaches only the main thread. Striking while a worker starts, it would leave one that the pool
            # does not know of, and Python would wait for that one at exit.
            with ThreadPoolExecutor(1) as starter:
                starter.submit(_launch, pool).result()
            yield partial(pool.submit, _do)
        finally:
            pool.shutdown(kill_workers=True)


def _launch(pool: Any) -> None:
    """The workers inherit this thread's signal mask, and so leave Ctrl-C to their parent."""
    if hasattr(signal, "pthread_sigmask"):
        from multiprocessing import resource_tracker

        resource_tracker.ensure_running()  # if it started later, it would undo the mask
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    pool.submit(int)


def _start(parcel: Path, parent: int) -> None:
    global _work
    threading.Thread(target=_end_with, args=(parent, parcel.parent), daemon=True).start()
    _work = pickle.loads(parcel.read_bytes())


def _do(unit: Any) -> Any:
    return _work(unit)


def _end_with(parent: int, folder: Path) -> None:
    """A parent that is killed can neither stop its workers nor clear up."""
    while os.getppid() == parent:
        time.sleep(0.5)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)
