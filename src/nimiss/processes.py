"""A pool of processes for work that threads cannot share. Unlike Python's own, loky's needs no guard in a script."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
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

    pool = ProcessPoolExecutor(size, initializer=_start, initargs=(work, os.getpid()))
    try:
        yield partial(pool.submit, _do)
    finally:
        pool.shutdown(kill_workers=True)


def _start(work: Callable[[Any], Any], parent: int) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _do(unit: Any) -> Any:
    return _work(unit)


def _end_with(parent: int) -> None:
    """A parent that is killed cannot stop its workers."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)
