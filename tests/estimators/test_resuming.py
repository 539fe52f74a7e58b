"""Fits that are stopped, killed, or spread over real processes."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from problems import mixed_frame, mixed_sets

from setwise import SetRegressor, load
from setwise._cli import main
from setwise._learners.networks import train
from setwise._search.checkpoint import load_checkpoint
from setwise._training.processes import ProcessGroup
from setwise.errors import InputError, SetwiseWarning

FLAGS = "data.parquet --target total --weight count --ignore label,third --members 2 --epochs 40 --threads 1"
# Checkpoints at every step, and a pause at step 12 while the file `hold` exists, so that a signal lands mid-training.
DRIVER = """
import os, pathlib, time
from setwise._cli import main
from setwise._learners.networks import train
from setwise._search import ledger
ledger.INTERVAL = 0 if os.path.exists("hold") else 1e9
real = train.Trainer.gradient
def gradient(self, chosen):
    while self.now.step == 12 and os.path.exists("hold") and not self.control.interrupted:
        pathlib.Path(f"waiting-{self.control.processes.rank}-{os.getpid()}").touch()
        time.sleep(0.02)
    return real(self, chosen)
train.Trainer.gradient = gradient
main()
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    mixed_frame().write_parquet(tmp_path / "data.parquet")
    (tmp_path / "driver.py").write_text(DRIVER)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """The model file of one process that nothing stopped."""
    folder = tmp_path_factory.mktemp("whole")
    mixed_frame().write_parquet(folder / "data.parquet")
    with contextlib.chdir(folder), pytest.raises(SystemExit, match="0"):
        main(["fit", *FLAGS.split(), "-o", "whole"])
    return folder / "whole"


def step_of(path):
    return load_checkpoint(path).entries[-1][1].progress.step


def wait_for(folder, pattern, process):
    deadline = time.monotonic() + 240
    while not (found := list(folder.glob(pattern))):
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.02)
    return int(found[0].name.split("-")[-1])


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_killed_or_interrupted_fit_resumes_to_the_same_bytes(how, folder, whole, cli):
    (folder / "hold").touch()
    process = subprocess.Popen(
        [sys.executable, "driver.py", "fit", *FLAGS.split(), "-o", "stopped"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        os.kill(wait_for(folder, "waiting-*", process), how)
        assert process.wait(120) == (-how if how == signal.SIGKILL else 0)
    finally:
        process.kill()
    assert step_of("stopped.checkpoint") >= 12
    assert not load("stopped").summary.complete if how != signal.SIGKILL else not (folder / "stopped").exists()
    assert cli("fit", *FLAGS.split(), "-o", "stopped", "--resume").status == 0
    assert (folder / "stopped").read_bytes() == whole.read_bytes()
    assert not list(folder.glob("*.checkpoint"))


def test_a_time_limit_keeps_a_model_and_resuming_refuses_other_data_or_options(folder, cli):
    stopped = cli("fit", *FLAGS.split(), "-o", "model", "--time-limit", "0", "--json")
    assert (stopped.status, stopped.json["complete"]) == (0, False)
    assert "--resume" in stopped.err
    assert stopped.json["scores"]["model"]["r2"]["value"] > stopped.json["scores"]["constant"]["r2"]["value"]
    before = (folder / "model").read_bytes()
    assert "other options" in cli("fit", *FLAGS.split(), "-o", "model", "--resume", "--seed", "1").err
    mixed_frame(seed=1).write_parquet("data.parquet")
    assert "other data" in cli("fit", *FLAGS.split(), "-o", "model", "--resume").err
    assert (folder / "model").read_bytes() == before


@pytest.mark.parametrize("stop_at", [3, 12, 15, 30, "the last but one"])
def test_stopping_at_any_step_changes_nothing(stop_at, tmp_path, monkeypatch):
    sets, path = mixed_sets("total"), tmp_path / "state"
    estimator = SetRegressor(members=2, epochs=8, verbose=False)
    real, calls, stops = train.Trainer.gradient, count(1), []

    def gradient(self, chosen):
        self.control.interrupted |= next(calls) in stops
        return real(self, chosen)

    monkeypatch.setattr(train.Trainer, "gradient", gradient)
    expected, after = estimator.fit(sets).predict(sets), next(calls)
    stops.append(after + (stop_at if isinstance(stop_at, int) else after - 2))
    with pytest.warns(SetwiseWarning, match="best model so far"):
        assert np.isfinite(estimator.fit(sets, checkpoint=path).predict(sets)).all()
    with pytest.raises(InputError, match="other data"):
        estimator.fit(sets, -sets.target, checkpoint=path)
    assert np.array_equal(estimator.fit(sets, checkpoint=path).predict(sets), expected)


def test_a_checkpoint_of_each_released_format_opens():
    path = Path(__file__).parent / "stored" / "version1.checkpoint"
    assert (sum(result.complete for _, result in load_checkpoint(path).entries), step_of(path)) == (3, 1)


@pytest.mark.parametrize("stop_again", [False, True])
def test_the_first_releases_checkpoint_resumes_and_keeps_its_finished_members(stop_again, folder, cli):
    stored = Path(__file__).parents[1] / "model" / "stored"
    shutil.copy(stored / "version1-shop.checkpoint", "model.checkpoint")
    finished = load_checkpoint("model.checkpoint").entries[3][1].stages
    flags = (
        "--target label --ignore spend,visits,item --model deepsets --width 4 --members 2 --epochs 3 -o model --resume"
    )
    if stop_again:  # That writes it anew, in format 3.
        assert not cli("fit", stored / "shop.csv", *flags.split(), "--time-limit", 0, "--json").json["complete"]
    Path("other.csv").write_text((stored / "shop.csv").read_text().replace("2024-01-03", "2024-01-04", 1))
    assert "other data" in cli("fit", "other.csv", *flags.split()).err
    assert "other options" in cli("fit", stored / "shop.csv", *flags.split(), "--seed", 1).err
    assert cli("fit", stored / "shop.csv", *flags.split(), "--json").json["complete"]
    model = load("model")
    first, second = model._parts[0].members
    assert any(all(np.array_equal(first.state[key], old.state[key]) for key in old.state) for old in finished)
    assert not np.array_equal(first.state["skip.weight"], second.state["skip.weight"])
    assert [column.kind for column in model.columns] == ["categorical", "categorical", "numeric", "numeric"]
    assert len(model.predict(stored / "shop.csv")) == 40


def test_a_stored_checkpoint_of_format_2_resumes_and_keeps_its_finished_members(folder, cli):
    stored = Path(__file__).parents[1] / "model" / "stored"
    shutil.copy(stored / "format2-shop.checkpoint", "model.checkpoint")
    done, begun = (
        result for job, result in load_checkpoint("model.checkpoint").entries if job.candidate.name == "peaks"
    )
    assert done.complete and begun.progress.step == 1
    flags = "--target label --ignore spend,visits,item,note,day --model peaks --width 4 --members 2 --epochs 3"
    assert cli("fit", stored / "shop.csv", *flags.split(), "-o", "model", "--resume", "--json").json["complete"]
    first, _ = load("model")._parts[0].members
    assert any(all(np.array_equal(first.state[key], old.state[key]) for key in old.state) for old in done.stages)


def test_a_fit_without_resume_keeps_an_unfinished_checkpoint_aside(folder, cli):
    flags = ["fit", *FLAGS.replace("--epochs 40", "").split(), "-o", "model", "--model", "linear"]
    cli(*flags, "--time-limit", 0)
    before = (folder / "model.checkpoint").read_bytes()
    assert "is kept as 'model.checkpoint.1'" in cli(*flags).err
    assert (folder / "model.checkpoint.1").read_bytes() == before and not (folder / "model.checkpoint").exists()


def test_half_of_torchruns_variables_give_one_message(folder, cli, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "0")
    monkeypatch.delenv("MASTER_ADDR", raising=False)
    result = cli("fit", *FLAGS.split(), "-o", "model")
    assert result.status == 2 and "MASTER_ADDR" in result.err


def test_shares_are_balanced_by_work():
    costs = np.array([100.0, *[1] * 60, 20, 20])
    shares = [ProcessGroup(rank, 2).share(costs) for rank in range(2)]
    assert sorted(np.concatenate(shares)) == list(range(63))
    assert [costs[share].sum() for share in shares] == [100, 100]


def torchrun(*arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    environment |= {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    return subprocess.Popen([sys.executable, *launcher.split(), *arguments], env=environment, stdout=subprocess.PIPE)


GRADIENTS = """
import numpy as np, torch
from dataclasses import replace
from problems import mixed_sets
from setwise._learners.networks import train
from setwise._learners.registry import LEARNERS
from setwise._training import control, options, processes, setup
task = setup.make_problem(mixed_sets(), None, "classification", 0)
recipe = LEARNERS["pairwise"].settings(task, options.Options(), 48)
recipe, split = replace(recipe, most_rows=5, input_dropout=0.2), next(task.splits(5))
with processes.launched_group("cpu") as (both, _):
    trainers = [train.Trainer(recipe, split, control.Control(processes=p)) for p in (both, processes.ProcessGroup())]
    for trainer in trainers:
        trainer.optimizer.state["weights"].normal_(0, 0.1, generator=torch.Generator().manual_seed(0))
    for chosen in (split.train[:7], split.train[:1]):  # Uneven shards, and then an empty one.
        (shared, shared_loss, _), (alone, loss, _) = (trainer.gradient(chosen) for trainer in trainers)
        assert both.size == 2 and alone.abs().max() > 1e-3 and len(both.share(np.ones(len(chosen)))) != len(chosen) / 2
        torch.testing.assert_close((shared, shared_loss), (alone, loss), rtol=1e-4, atol=1e-6)
"""


def test_two_processes_compute_the_gradient_of_one(folder):
    (folder / "gradients.py").write_text(GRADIENTS)
    assert torchrun("gradients.py").wait(240) == 0


def test_after_a_rank_is_killed_the_job_exits_and_resumes(folder, whole):
    (folder / "hold").touch()
    job = torchrun("driver.py", "fit", *FLAGS.split(), "-o", "shared")
    try:
        wait_for(folder, "waiting-0-*", job)
        os.kill(wait_for(folder, "waiting-1-*", job), signal.SIGKILL)
        assert job.wait(120) != 0
    finally:
        job.terminate()
    assert step_of("shared.checkpoint") == 12
    resumed = torchrun("-m", "setwise", "fit", *FLAGS.split(), "-o", "shared", "--resume", "--json")
    assert resumed.communicate(timeout=240)[0].count(b'"task"') == 1 and resumed.returncode == 0
    sets = mixed_sets("total")
    np.testing.assert_allclose(load("shared").predict(sets), load(whole).predict(sets), atol=0.05 * sets.target.std())
