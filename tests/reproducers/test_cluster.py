"""A real Dask scheduler and two worker processes, all on loopback."""

import os
import socket
import subprocess
import sys
import time

import distributed
import numpy as np
import pytest

from contnet import RunError
from contnet.reproducers import workers as _cluster
from contnet.reproducers.cells import Context
from contnet.reproducers.workers import RunOptions

from support.own_code import write_own_code
from support.tables import read_table, small_letters

pytestmark = pytest.mark.slow


class Cluster:
    def __init__(self, folder):
        self.folder, self.workers = folder, []
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.address = f"tcp://127.0.0.1:{port}"
        self.scheduler = self._start("scheduler", "--port", str(port))

    def add_workers(self, count):
        words = [self.address, "--nthreads", "1", "--no-nanny"]
        self.workers += [self._start("worker", *words) for _ in range(count)]
        with distributed.Client(self.address, timeout=60) as client:
            if count:
                client.wait_for_workers(count, timeout=60)

    def _start(self, role, *words):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        # Each process has a folder of its own, and no cache: workers need no shared disk.
        home = self.folder / f"{role}-{time.monotonic_ns()}"
        home.mkdir()
        return subprocess.Popen(
            [sys.executable, "-m", "dask", role, *words, *local],
            cwd=home,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "CONTNET_CACHE": os.devnull},
            stderr=subprocess.DEVNULL,
        )


@pytest.fixture
def cluster(tmp_path):
    started = Cluster(tmp_path)
    yield started
    for process in (*started.workers, started.scheduler):
        process.kill()
        process.wait()


def run_slow_cells(cluster, progress):
    def cell(number, data, resources):
        time.sleep(0.3)
        return [{"value": number * data["x"].sum(), "process": os.getpid()}]

    context = Context(RunOptions(cluster=cluster.address, progress=progress))
    return context.run_cells("", cell, range(12), {"x": np.ones(2_000_000)})


def test_the_same_numbers_as_a_local_run_and_a_killed_worker_loses_nothing(cluster, contnet):
    cluster.add_workers(2)
    write_own_code()
    kernels = ["sign", "gaussian", "mine/kernel.py:instance", "mine/kernel.py:cached"]
    table = (*small_letters(), *(f"--kernel={name}" for name in kernels), "--no-cache")
    assert contnet("run", "mine/experiment.py", "--cluster", cluster.address).status == 0
    contnet(*table, "--out", "local")
    outcome = contnet(*table, "--out", "far", "--cluster", cluster.address)
    assert (outcome.status, outcome.err) == (0, "")
    assert read_table("far").equals(read_table("local"))

    rows = run_slow_cells(cluster, lambda _, done, total: done == 5 and cluster.workers[0].kill())
    assert [row["value"] for row in rows] == [number * 2e6 for number in range(12)]
    assert {row["process"] for row in rows} == {worker.pid for worker in cluster.workers}
    assert cluster.workers[0].wait(5) < 0


def test_a_cluster_that_cannot_do_the_work_gets_a_clear_error(cluster, contnet, monkeypatch):
    cluster.add_workers(0)
    with monkeypatch.context() as patch:
        patch.setattr(_cluster, "WORKER_SECONDS", 1)
        assert "no workers for 1 s" in contnet(*small_letters(), "--cluster", cluster.address).err

    cluster.add_workers(1)
    with monkeypatch.context() as patch:
        patch.setattr(_cluster, "code_checksum", lambda: "another")
        assert "another version" in contnet(*small_letters(), "--cluster", cluster.address).err

    with pytest.raises(RunError, match="Lost the scheduler"):
        run_slow_cells(cluster, lambda _, done, total: done == 2 and cluster.scheduler.kill())

    outcome = contnet(*small_letters(), "--cluster", cluster.address)
    assert (outcome.status, outcome.err.count("\n")) == (1, 1)
    assert f"No Dask scheduler answered at {cluster.address}" in outcome.err
