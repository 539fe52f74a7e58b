"""Jobs on real Dask workers."""

import os
import socket
import sys
from functools import partial

import numpy as np
import pytest
from distributed import Client, LocalCluster, Status
from estimators import toy_works
from estimators.toy_works import wait_until
from problems import mixed_sets

from setwise._learners.learner import Run
from setwise._learners.registry import LEARNERS
from setwise._search.pool import cluster, sharing
from setwise._search.pool.pool import Pool, Work
from setwise._training.control import Control, controlled
from setwise._training.options import Options
from setwise._training.setup import make_problem
from setwise.errors import FitError, InputError, SetwiseWarning

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None}


@pytest.fixture(scope="module")
def address():
    environment = {"PYTHONPATH": os.pathsep.join(sys.path)}
    with LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=0, env=environment, **LOOPBACK) as workers:
        yield workers.scheduler_address


@pytest.fixture
def all_remote(monkeypatch):
    """This process takes no work unless one has failed."""
    real = Pool._next

    def next_work(self, wave):
        wait_until(lambda: not (wave.waiting or wave.running) or wave.failed or wave.errors)
        return real(self, wave)

    monkeypatch.setattr(Pool, "_next", next_work)


def results_of(fits, control, **fields):
    results = {}
    with Pool(control) as pool:
        pool.run([Work(fit, 0, partial(results.__setitem__, k), **fields) for k, fit in enumerate(fits)])
    return [results[k] for k in sorted(results)]


def test_learners_give_the_same_outputs_on_a_cluster_that_loses_a_worker(address, all_remote, tmp_path, monkeypatch):
    monkeypatch.setattr(sharing, "LEAST_SHARED_BYTES", 256)
    problem, kept = make_problem(mixed_sets("total"), None, "regression", 0), []
    fits = [
        partial(LEARNERS[name].fit, LEARNERS[name].settings(problem, Options(epochs=3), 30), split)
        for name in ("linear", "deepsets")
        for split in problem.splits(2)
    ]
    expected = [fit(Run()).outputs for fit in fits]
    dying = partial(toy_works.die_when_heard, tmp_path)
    fits = [dying, *(partial(toy_works.with_pid, fit) for fit in fits)]

    def keep(progress):
        kept.append(progress)
        if progress == "half":
            (tmp_path / "heard").touch()

    with pytest.warns(SetwiseWarning, match="A worker died"):
        resumed, *results = results_of(fits, Control(threads=2, scheduler=address), keep=keep, keep_every=0)
    assert resumed == "half" and os.getpid() not in [pid for pid, _ in results]
    assert all(np.array_equal(result.outputs, outputs) for (_, result), outputs in zip(results, expected, strict=True))
    with Client(address, set_as_default=False) as client:
        wait_until(lambda: not any(client.has_what().values()))


@pytest.mark.parametrize("seen_in_time", [True, False])
def test_a_paused_worker_leaves_its_job_here(seen_in_time, address, monkeypatch):
    """A worker that is short of memory pauses, maybe just after it was given a job."""
    real_ready, real_next, asked = cluster.Remote.is_ready, Pool._next, set()

    def is_ready(self):
        first = self not in asked
        asked.add(self)
        return (first and not seen_in_time) or real_ready(self)

    def next_work(self, wave):
        wait_until(lambda: asked if seen_in_time else wave.failed)
        return real_next(self, wave)

    monkeypatch.setattr(cluster.Remote, "is_ready", is_ready)
    monkeypatch.setattr(Pool, "_next", next_work)
    with Client(address, set_as_default=False) as client:
        client.wait_for_workers(2)
        client.run(lambda dask_worker: setattr(dask_worker, "status", Status.paused))
        try:
            results = results_of([partial(toy_works.with_pid, bool)] * 3, Control(scheduler=address))
        finally:
            client.run(lambda dask_worker: setattr(dask_worker, "status", Status.running))
    assert results == [(os.getpid(), True)] * 3


def test_a_stop_reaches_the_cluster(address, tmp_path):
    control = Control(scheduler=address)

    def stop(run):
        toy_works.meet(tmp_path, run)
        control.interrupted = True
        return "stopped"

    assert results_of([stop, partial(toy_works.until_stopped, tmp_path)], control) == ["stopped", "partial"]


def test_an_error_on_the_cluster_surfaces_as_itself(address, tmp_path):
    with pytest.raises(FitError, match="everywhere"):
        fit = partial(toy_works.fail_first_in_a_worker, tmp_path, os.getpid(), False)
        results_of([fit] * 2, Control(scheduler=address))


def test_another_release_on_a_worker_is_refused(address, all_remote, monkeypatch):
    monkeypatch.setattr("setwise._search.pool.cluster.__version__", "0.0.1")
    with pytest.raises(InputError, match="Install setwise 0.0.1 on every worker"):
        results_of([repr] * 2, Control(scheduler=address))


def test_a_cluster_without_workers_leaves_the_jobs_here():
    with LocalCluster(n_workers=0, **LOOPBACK) as empty, pytest.warns(SetwiseWarning, match="no workers"):
        control = Control(threads=4, scheduler=empty.scheduler_address)
        assert results_of([lambda run: run.control.threads] * 2, control) == [1, 1]


def test_a_wrong_scheduler_gets_one_message(monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for wrong, message in {" ": "must be an address", f"127.0.0.1:{closed.getsockname()[1]}": "No Dask"}.items():
            with pytest.raises(InputError, match=message), controlled("", scheduler=wrong, verbose=False) as control:
                results_of([], control)
