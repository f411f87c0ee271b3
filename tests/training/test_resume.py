"""Runs that are killed, interrupted or broken, with dropout on."""

import errno
import json
import os
import shutil
import signal

import pandas as pd
import pytest

import pct_tf
from pct_tf.cli.main import main
from pct_tf.training import checkpoints, loop
from tests import processes, tiny

# The process signals itself when the named function is called with a second argument that meets the condition.
SIGNAL_AT = """
import os
from pct_tf.training.runtime import start_tensorflow
start_tensorflow()
from pct_tf.training import {module} as module
original = module.{name}
def signalling(first, second):
    if {condition}:
        os.kill(os.getpid(), {number})
    return original(first, second)
module.{name} = signalling
"""
AT_STEP_7 = {"module": "loop", "name": "current_rate", "condition": "second + 1 == 7"}
# A checkpoint's state is written after its weights, and before its folder is renamed.
WHILE_WRITING_STEP_8 = {"module": "checkpoints", "name": "write_json", "condition": "second.get('step') == 8"}


@pytest.fixture(scope="module")
def command(tiny_model, tiny_data):
    flags = "--preset paper-fewshot --shots 16 --epochs 4 --batch-size 16 --learning-rate 0.01 --fresh-templates"
    return ["train", "--task", "xnli", "--data-dir", str(tiny_data), "--model", str(tiny_model), *flags.split()]


@pytest.fixture(scope="module")
def unbroken(command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    assert main([*command, "--out", str(folder)]) == 0
    return folder


def resume_and_compare(command, folder, unbroken, capsys, step):
    capsys.readouterr()
    assert main([*command, "--out", str(folder)]) == 0
    said = capsys.readouterr().err
    assert f"resuming at step {step} of 12" in said
    assert tiny.largest_difference(folder, unbroken) == 0
    pd.testing.assert_frame_equal(pd.read_csv(folder / "history.csv"), pd.read_csv(unbroken / "history.csv"))
    assert not list(folder.rglob(".partial*"))
    return said


@pytest.mark.parametrize(
    ("moment", "number", "step"),
    [(AT_STEP_7, signal.SIGKILL, 4), (WHILE_WRITING_STEP_8, signal.SIGKILL, 4), (AT_STEP_7, signal.SIGTERM, 7)],
)
def test_a_signalled_run_resumes_to_the_same_weights(command, unbroken, tmp_path, capsys, moment, number, step):
    before = SIGNAL_AT.format(**moment, number=int(number))
    result = processes.pct(*command, "--out", tmp_path, "--checkpoint-every", 4, before=before)
    assert result.returncode == (-signal.SIGKILL if number == signal.SIGKILL else 130), result.stderr
    assert bool(list(tmp_path.glob("checkpoints/.partial*"))) == (moment is WHILE_WRITING_STEP_8)
    assert max(tmp_path.glob("checkpoints/step-*")).name == f"step-{step:09d}"
    with pytest.raises(pct_tf.InputError, match="has not finished training"):
        pct_tf.load(tmp_path).predict(tiny.make_pairs(1))
    resume_and_compare(command, tmp_path, unbroken, capsys, step)


def test_ctrl_c_writes_a_checkpoint_and_steps_may_be_batched(command, unbroken, tmp_path, capsys, monkeypatch):
    original = loop.Trainer._log

    def interrupting(trainer, *arguments):
        original(trainer, *arguments)
        if trainer.progress.step == 2:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(loop.Trainer, "_log", interrupting)
        assert main([*command, "--out", str(tmp_path)]) == 130
    assert "stopped at step 2" in capsys.readouterr().err
    assert main([*command, "--out", str(tmp_path), "--steps-per-call", "2"]) == 0
    assert tiny.largest_difference(tmp_path, unbroken) < 1e-4


def test_a_full_disk_leaves_the_last_checkpoint_usable(command, unbroken, tmp_path, capsys, monkeypatch):
    original = checkpoints.save_file

    def filling(arrays, path):
        if path.parent.name.endswith("step-000000008"):
            path.write_bytes(b"half a file")
            raise OSError(errno.ENOSPC, "No space left on device")
        original(arrays, path)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "save_file", filling)
        assert main([*command, "--out", str(tmp_path), "--checkpoint-every", "4"]) == 2
    assert (
        "No space left on device. Free some space, and try again. The checkpoint of step 4 is whole"
        in capsys.readouterr().err
    )
    resume_and_compare(command, tmp_path, unbroken, capsys, 4)


@pytest.fixture(scope="module")
def stopped_at_10(command, tmp_path_factory):
    folder, rate = tmp_path_factory.mktemp("stopped"), loop.current_rate
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(loop, "current_rate", lambda optimizer, step: rate(optimizer, step) + 0 / (step - 10))
        main([*command, "--out", str(folder), "--checkpoint-every", "2"])
    assert [path.name[-2:] for path in sorted(folder.glob("checkpoints/step-*"))] == ["06", "08", "10"]
    return folder


def test_a_late_upload_costs_only_the_checkpoints_that_it_broke(command, unbroken, stopped_at_10, tmp_path, capsys):
    folder = shutil.copytree(stopped_at_10, tmp_path / "run")
    for name in ("checkpoints/step-000000010/state.json", "run.json", "history.csv", "task.toml", "training_pairs.npy"):
        (folder / name).write_bytes(b"")
    (folder / "checkpoints/step-000000008/0000.safetensors").unlink()
    said = resume_and_compare(command, folder, unbroken, capsys, 6)
    assert "step-000000008, step-000000010 are missing, empty or cut short, so step 6 is used" in said


@pytest.mark.parametrize(
    ("pattern", "size", "step"),
    [("step-*10/*.safetensors", 0, 8), ("step-*10/*.safetensors", 20_000, 8), ("best-*/*", 0, 0)],
)
def test_a_checkpoint_counts_only_with_all_its_bytes_and_its_best_weights(stopped_at_10, tmp_path, pattern, size, step):
    folder = shutil.copytree(stopped_at_10 / "checkpoints", tmp_path / "checkpoints")
    weights, count = 42, json.loads((folder / "step-000000010/state.json").read_text())["variables"]
    saved = checkpoints.Checkpoints(folder, [None] * weights, [None] * (count - weights), most=3)
    assert saved.latest().step == 10
    for path in folder.glob(pattern):
        os.truncate(path, size)
    assert (saved.latest() or checkpoints.Progress()).step == step


@pytest.mark.parametrize("failing", ["scoring", "saving"])
def test_no_step_is_lost_to_a_failure_after_the_last(
    command, unbroken, stopped_at_10, tmp_path, capsys, monkeypatch, failing
):
    def fail(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    folder = shutil.copytree(stopped_at_10, tmp_path / "run")
    with monkeypatch.context() as patch:
        patch.setattr(
            "pct_tf.training.predictor.Predictor.compute"
            if failing == "scoring"
            else "pct_tf.backbone.transformer_model.save_file",
            fail,
        )
        assert main([*command, "--out", str(folder)]) == 2
    assert failing == "scoring" or f"cannot write {folder / 'model'}: No space" in capsys.readouterr().err
    assert [path.name[-2:] for path in folder.glob("checkpoints/step-*")] == ["12"]
    assert not (folder / "checkpoints/reserve").exists()
    resume_and_compare(command, folder, unbroken, capsys, 12)


def test_a_loss_that_turns_nan_stops_the_run_and_keeps_a_finite_checkpoint(command, tmp_path, capsys):
    assert main([*command, "--out", str(tmp_path), "--learning-rate", "1e30", "--checkpoint-every", "1"]) == 2
    message = capsys.readouterr().err
    assert "became NaN by step 2. The checkpoint of step 1 is kept" in message
    assert "learning rate" in message
    assert not (tmp_path / "model").exists()
