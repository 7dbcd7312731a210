import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from nimiss.errors import InputError
from nimiss.parallel import open_runner


def test_results_come_in_order_with_few_units_in_flight():
    begun, first_may_end = [], threading.Event()

    def work(shared, unit):
        begun.append(unit)
        if unit == 0:
            first_may_end.wait(10)
        elif unit == 3:
            first_may_end.set()
        return {"value": np.array(shared * unit)}

    with open_runner(2, None) as runner:
        results = runner.map("", work, 10, range(50))
        assert next(results)["value"] == 0 and len(begun) <= 4
        assert [arrays["value"] for arrays in results] == list(range(10, 500, 10))


UNGUARDED_SCRIPT = """
import os, sys
from nimiss.parallel import open_runner
with open_runner(2, None) as runner:
    for worker in runner.map("", eval, "getpid()", [{"getpid": os.getpid}] * 10**6, holds_gil=True):
        assert worker != os.getpid()
        os.kill(os.getpid(), int(sys.argv[1]))
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_worker_processes_need_no_guard_and_end_with_their_parent(number, tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    # A worker that lived on would keep the pipes open.
    command = [sys.executable, tmp_path / "script.py", str(int(number))]
    done = subprocess.run(command, capture_output=True, timeout=120, env=os.environ | {"TMPDIR": str(tmp_path)})
    assert done.returncode == -number, done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["script.py"]


INTERRUPTED_START = """
import os, signal, time
from loky.backend.process import LokyProcess
from nimiss.processes import process_pool
start = LokyProcess.start
def start_then_interrupt(self):
    start(self)
    LokyProcess.start = start
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(0.2)
LokyProcess.start = start_then_interrupt
with process_pool(abs, 2):
    time.sleep(30)
"""


def test_ctrl_c_while_workers_start_leaves_none_to_wait_for():
    done = subprocess.run([sys.executable, "-c", INTERRUPTED_START], capture_output=True, timeout=120)
    assert done.returncode == -signal.SIGINT, done.stderr


def test_a_cluster_gives_the_same_bits_also_when_a_worker_is_killed(demo_files):
    script = Path(__file__).with_name("cluster_run.py")
    done = subprocess.run([sys.executable, script, demo_files], capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout.split("tasks:")[1]) > 20


def test_an_address_without_a_scheduler_is_named(monkeypatch):
    monkeypatch.setattr("nimiss.parallel._CONNECT_SECONDS", 0.3)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(InputError, match=f"No Dask scheduler answers at {address}"), open_runner(1, address):
            pass
