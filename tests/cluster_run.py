"""Runs both analyses on a Dask cluster of two processes on loopback, and kills one worker during each."""

import os
import signal
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import nimiss
from nimiss.parallel import open_runner
from nimiss.workflows.run import Run


def on_cluster(client, function, source, options, kill):
    killed = []

    def progress(label, done, total):
        if kill and done == 1 and not killed:
            killed.append(min(client.run(os.getpid).values()))
            os.kill(killed[0], signal.SIGKILL)

    client.wait_for_workers(2)
    run = Run(replace(function.options(**options), scheduler=client.scheduler.address), progress=progress)
    result = run.execute(function, source)
    assert bool(killed) == kill
    return result


def pick(shared, unit):
    return {"value": shared[unit]}


def kill_while_sending(client):
    with open_runner(1, client.scheduler.address) as runner:
        for delay in (0.005, 0.01, 0.02):
            client.wait_for_workers(2)
            killer = threading.Timer(delay, os.kill, (min(client.run(os.getpid).values()), signal.SIGKILL))
            killer.start()
            assert [found["value"] for found in runner.map("", pick, np.arange(2e6), range(4))] == [0, 1, 2, 3]
            killer.join()
            time.sleep(0.5)  # until the scheduler knows


def main(demo):
    images = {"images": "image", "mask": demo / "mask.nii.gz", "visit": "wave", "test": "age:group"}
    lme = {"formula": "~ age * group + (1 + age | participant_id)", **images}
    cpm = {"table": demo / "participants.tsv", "target": "iq", "repeats": 3, "folds": 5}
    jobs = [(nimiss.fit_lme, demo / "visits.tsv", lme), (nimiss.run_cpm, demo / "connectomes.npz", cpm)]
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**settings) as cluster, Client(cluster, set_as_default=False) as client:
        for function, source, options in jobs:
            here = function(source, **options)
            for kill in (False, True):
                there = on_cluster(client, function, source, options, kill)
                for name in here.findings.tables:
                    pd.testing.assert_frame_equal(getattr(here, name), getattr(there, name), check_exact=True)
        kill_while_sending(client)
        print("tasks:", sum(prefix.state_counts["memory"] for prefix in cluster.scheduler.task_prefixes.values()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
