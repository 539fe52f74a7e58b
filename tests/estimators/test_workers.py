"""Jobs on real worker processes."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import psutil
import pytest
from estimators import toy_works
from estimators.toy_works import wait_until
from problems import mixed_sets, quick_fit
from scipy import sparse

from setwise import Sets
from setwise._search.pool import local, pool, sharing
from setwise._search.pool.local import affordable_workers
from setwise._search.pool.pool import Pool, Wave, Work
from setwise._sets import schema_of
from setwise._training.control import Control
from setwise._training.setup import make_problem
from setwise.errors import FitError, SetwiseWarning


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(pool, "available_threads", lambda: 2)
    monkeypatch.setattr(local, "affordable_workers", lambda: 1)
    monkeypatch.setattr(sharing, "LEAST_SHARED_BYTES", 256)


@pytest.fixture
def source():
    sets = Sets.from_list(np.arange(600.0).reshape(100, 3, 2))
    sets = replace(sets, schema=replace(schema_of(sets), keep=("0", "1")))  # Both columns count the rows.
    return make_problem(sets, np.arange(100.0), "regression", 0).training.source


def results_of(fits, **fields):
    results = []
    with Pool(Control(threads=2)) as workers:
        workers.run([Work(fit, 9, results.append, **fields) for fit in fits])
    return results


def test_two_threads_give_the_bytes_of_one(tmp_path, monkeypatch):
    """This process waits until a worker has fitted every candidate once."""
    sets, there, real_run, real_next = mixed_sets("total"), {}, Pool._there, Pool._next
    quick_fit(sets, threads=1, members=2).save(tmp_path / "one")

    def run(self, helper, wave, work):
        done = real_run(self, helper, wave, work)
        there[work.kind] = done
        return done

    def next_work(self, wave):
        wait_until(lambda: all(work.kind in there for work in list(wave.waiting)) or wave.failed)
        assert not wave.failed
        return real_next(self, wave)

    monkeypatch.setattr(pool, "LEAST_SECONDS", 0)
    monkeypatch.setattr(Pool, "_there", run)
    monkeypatch.setattr(Pool, "_next", next_work)
    quick_fit(sets, threads=2, members=2).save(tmp_path / "two")
    assert all(there.values()) and "deepsets" in there and len(there) > 3
    assert (tmp_path / "one").read_bytes() == (tmp_path / "two").read_bytes()


def test_a_worker_maps_the_sets_and_the_cache_and_its_warnings_come_through(source, tmp_path):
    prepare = partial(source.cached, "numbers", lambda: np.arange(100.0))
    with pytest.warns(UserWarning) as caught:
        results = results_of([partial(toy_works.look, tmp_path, source)] * 2, prepare=prepare)
    ((pid, threads, arrays),) = (result for result in results if result[0] != os.getpid())
    assert (threads, arrays) == (1, [(599 * 300, True, "memmap"), (99 * 50, True, "memmap")])
    assert f"from {pid}" in [str(warning.message) for warning in caught]
    assert isinstance(source.cache["numbers"].base, np.memmap) and not psutil.pid_exists(pid)


def test_arrays_of_every_layout_arrive_whole_and_are_written_once(source, tmp_path):
    numbers = np.random.default_rng(0).normal(size=(40, 30))
    arrays = [numbers, numbers.T, numbers[::2, 3:], numbers > 0, numbers.astype(str), numbers.astype(object)]
    arrays += [numbers.astype(">f4"), np.arange(99).astype("datetime64[s]"), numbers[:0]]
    source.cache["sparse"] = sparse.csr_matrix(numbers)
    folder = sharing.SharedFolder(tempfile.TemporaryDirectory(dir=tmp_path))
    found, twin = sharing.unpack(*folder.pack((arrays, source)))
    files, again = set(tmp_path.glob("*/*")), folder.pack((arrays, source))
    assert files and files == set(tmp_path.glob("*/*"))
    for array, other in zip(arrays, found, strict=True):
        np.testing.assert_array_equal(array, other, strict=True)
    assert found[1].flags.f_contiguous
    assert np.array_equal(twin.cache["sparse"].toarray(), numbers)
    found[0][:] = 0
    assert np.array_equal(sharing.unpack(*again)[0][0], numbers)


@pytest.mark.parametrize("mode", ["r+", "c"])
def test_a_table_on_disk_is_mapped_where_it_lies_unless_it_has_private_changes(mode, tmp_path):
    with tempfile.TemporaryFile() as table:
        table.write(np.arange(9000.0).tobytes())
        rows = np.asarray(np.memmap(table, np.float64, mode, offset=4800, shape=(2800, 3)))[1000:]
    rows[0] = -1
    folder = sharing.SharedFolder(tempfile.TemporaryDirectory(dir=tmp_path))
    found = sharing.unpack(*folder.pack(rows))
    assert (not list(tmp_path.glob("*/*"))) == (mode == "r+" and sys.platform == "linux")
    assert np.array_equal(found.ravel(), [-1, -1, -1, *range(3603, 9000)])
    assert sharing.place_on_disk(rows[:, :2]) is None


def test_other_learners_go_first_while_kernels_compile():
    kinds = ["deepsets", "deepsets", "pairwise", "trees", "deepsets"]
    works, prepared = [Work(None, 1, None, kind=kind, family=kind == "trees") for kind in kinds], Future()
    prepared.set_result(None)
    wave = Wave(list(works), prepared={works[0].prepare: prepared})
    order = [wave.take("a"), wave.take("b"), wave.take("b")]  # With nothing else to do, it compiles too.
    wave.compiled.add("deepsets")
    assert [works.index(work) for work in (*order, wave.take("a"), wave.take("b"))] == [0, 3, 1, 2, 4]


def test_a_cache_entry_is_computed_once_and_holds_up_no_other(source):
    calls, other_done = [], threading.Event()

    def slow():
        calls.append(1)
        return other_done.wait(60)

    with ThreadPoolExecutor(3) as threads:
        asked = [threads.submit(source.cached, "slow", slow) for _ in range(3)]
        wait_until(lambda: calls)
        source.cached("other", other_done.set)
    assert [each.result() for each in asked] == [True] * 3 and calls == [1]


@pytest.mark.parametrize(
    ("count", "among", "seconds", "threads"), [(3, None, 0.1, 1), (1, None, 9, 2), (1, 2, 9, 1), (2, None, 0.1, 1)]
)
def test_little_work_starts_no_worker_and_threads_follow_from_the_list(count, among, seconds, threads, monkeypatch):
    monkeypatch.setattr(local, "Process", None)
    control, results = Control(threads=2), []
    with Pool(control) as workers:
        workers.run([Work(lambda run: run.control.threads, seconds, results.append) for _ in range(count)], among=among)
    assert (results, control.threads) == ([threads] * count, 2)


def test_a_worker_that_dies_loses_only_what_it_had_not_reported(tmp_path):
    kept = []
    with pytest.warns(SetwiseWarning, match="A worker died"):
        results = results_of([partial(toy_works.die_once, tmp_path, os.getpid())] * 2, keep=kept.append, keep_every=0)
    assert (sorted(results, key=str), kept) == ([None, "half"], ["half"])


def test_an_error_surfaces_as_itself(tmp_path):
    with pytest.raises(FitError, match="everywhere"):
        results_of([partial(toy_works.fail_first_in_a_worker, tmp_path, os.getpid(), False)] * 2)
    assert not [child for child in psutil.Process().children() if "popen_loky" in " ".join(child.cmdline())]


def test_what_a_worker_cannot_do_is_done_here(tmp_path):
    fit = partial(toy_works.fail_first_in_a_worker, tmp_path, os.getpid(), True)
    assert results_of([fit, lambda run: fit(run), fit]) == [os.getpid()] * 3


SCRIPT = """
import pathlib
from functools import partial
from estimators.toy_works import until_stopped
from setwise._search.pool import local, pool
from setwise._search.pool.pool import Work
from setwise._training.control import controlled
pool.available_threads, local.affordable_workers = lambda: 2, lambda: 1
with controlled("", threads=2, verbose=False) as control, pool.Pool(control) as workers:
    workers.run([Work(partial(until_stopped, pathlib.Path.cwd()), 9, print) for _ in range(5)])
"""


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_script_without_a_guard_stops_gently_and_leaves_nothing_even_if_killed(how, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "temporary").mkdir()
    script = subprocess.Popen(
        [sys.executable, "script.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "TMPDIR": str(tmp_path / "temporary")},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        wait_until(lambda: len(list(tmp_path.glob("pid-*"))) == 2)
        (os.kill if how == signal.SIGKILL else os.killpg)(script.pid, how)
        out, err = script.communicate(timeout=60)  # The worker holds standard error open while it lives.
    finally:
        script.kill()
    assert (script.returncode, out.split()) == ((-how, []) if how == signal.SIGKILL else (0, [b"partial"] * 2))
    assert not err and not list((tmp_path / "temporary").iterdir())


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 9),
        ({"memory.max": "max\n", "memory.stat": "anon 5\n"}, 9),
        ({"memory.max": f"{3 * 2**30}\n", "memory.stat": f"file {2**31}\nanon {2**30}\n"}, 1),
        ({"jobs/memory.max": f"{3 * 2**30}\n", "jobs/memory.stat": f"anon {2**30}\n"}, 1),
        ({"memory/memory.limit_in_bytes": f"{2**30}\n", "memory/memory.stat": f"rss 1\ntotal_rss {2**29}\n"}, 0),
    ],
)
def test_the_containers_memory_bounds_the_workers(files, expected, tmp_path):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": "0::/jobs/one\n"}
    for name, text in (files | {"proc/meminfo": f"MemFree: 1 kB\nMemAvailable:   {7 * 2**20} kB\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert affordable_workers(tmp_path) == expected


def test_works_on_threads_run_side_by_side_and_start_no_process(monkeypatch):
    both, results = threading.Barrier(2, timeout=30), []
    monkeypatch.setattr(local, "Process", None)
    with Pool(Control(threads=2)) as workers:
        workers.run([Work(lambda run: both.wait(), 9, results.append) for _ in range(2)], on_threads=True)
    assert sorted(results) == [0, 1]
