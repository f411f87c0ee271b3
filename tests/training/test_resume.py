"""Runs that are killed, interrupted or broken, with dropout on."""

import errno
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
from pct_tf.devices.runtime import start_tensorflow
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
    assert f"resuming at step {step} of 12" in capsys.readouterr().err
    assert tiny.largest_difference(folder, unbroken) == 0
    pd.testing.assert_frame_equal(pd.read_csv(folder / "history.csv"), pd.read_csv(unbroken / "history.csv"))
    assert not list(folder.rglob(".partial*"))


@pytest.mark.parametrize(
    ("moment", "number", "step"),
    [(AT_STEP_7, signal.SIGKILL, 4), (WHILE_WRITING_STEP_8, signal.SIGKILL, 4), (AT_STEP_7, signal.SIGTERM, 7)],
)
def test_a_signalled_run_resumes_to_the_same_weights(command, unbroken, tmp_path, capsys, moment, number, step):
    before = SIGNAL_AT.format(**moment, number=int(number))
    result = processes.pct(*command, "--out", tmp_path, "--checkpoint-every", 4, before=before)
    assert result.returncode == (-signal.SIGKILL if number == signal.SIGKILL else 130), result.stderr
    assert bool(list(tmp_path.glob("checkpoints/.partial*"))) == (moment is WHILE_WRITING_STEP_8)
    assert len(list(tmp_path.glob("checkpoints/step-*"))) == 1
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
    assert "No space left on device. The checkpoint of step 4 is whole" in capsys.readouterr().err
    resume_and_compare(command, tmp_path, unbroken, capsys, 4)


def test_a_loss_that_turns_nan_stops_the_run_and_keeps_a_finite_checkpoint(command, tmp_path, capsys):
    assert main([*command, "--out", str(tmp_path), "--learning-rate", "1e30", "--checkpoint-every", "1"]) == 2
    message = capsys.readouterr().err
    assert "became NaN by step 2. The checkpoint of step 1 is kept" in message
    assert "learning rate" in message
    assert not (tmp_path / "model").exists()
