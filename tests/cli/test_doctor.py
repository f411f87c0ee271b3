import re

import pytest

from pct_tf.cli.main import main
from pct_tf.runs import trial
from pct_tf.training.checkpoints import Checkpoints
from pct_tf.training.predictor import Predictor


def test_it_tries_a_tiny_model_and_then_times_the_preset(tiny_model, capsys):
    assert main(["doctor", "--strategy", "cpu", "--preset", "paper-fullshot", "--model", str(tiny_model)]) == 0
    shown = capsys.readouterr().out
    for name in ("tensorflow", "train", "predict", "checkpoint", "restore", "beside the CPU", "a step", "peak memory"):
        assert re.search(f"^{name}  ", shown, re.MULTILINE)
    assert "because it was asked for" in shown
    assert "for 12,272 steps" in shown and "for 75,150 test pairs" in shown
    assert shown.endswith("OK. Training will start on this machine.\n")


def no_prediction(patch):
    patch.setattr(Predictor, "compute", lambda *_: {}["cluster"])


def no_restoring(patch):
    patch.setattr(Checkpoints, "restore_latest", lambda _: None)


def other_numbers(patch):
    make = trial.make_optimizer
    rates = iter([0.006, 0.003])
    patch.setattr(
        trial, "make_optimizer", lambda s, *more: make(trial.dataclasses.replace(s, learning_rate=next(rates)), *more)
    )


@pytest.mark.parametrize(
    ("fault", "verdict"),
    [
        (no_prediction, "FAILED after 'train': KeyError"),
        pytest.param(no_restoring, "FAILED after 'checkpoint': a restored checkpoint", marks=pytest.mark.slow),
        pytest.param(other_numbers, "FAILED after 'restore': beside the CPU", marks=pytest.mark.slow),
    ],
)
def test_a_faulty_device_gets_a_verdict_that_names_the_stage(monkeypatch, capsys, fault, verdict):
    fault(monkeypatch)
    assert main(["doctor"]) == 2
    assert verdict in capsys.readouterr().out


def test_a_wrong_preset_is_refused_before_any_trial(capsys):
    assert main(["doctor", "--preset", "paper"]) == 2
    assert "unknown preset" in capsys.readouterr().err
