"""The experiment scripts' estimates of time and disk."""

from pathlib import Path

import pytest

from experiments.runner import cost
from experiments.runner.grid import Job
from experiments.runner.speed import Speed

SPEED = Speed("a CPU", True, {"float32": 3e11}, 1e10)


def work(evaluations=(), out=Path("no-runs"), **training):
    return cost.work_of(Job("run", {"task": "xnli", "shots": 16, "epochs": 10, **training}, evaluations), out)


def flops(*arguments, **training):
    return work(*arguments, **training).encoder_flops


def test_only_a_second_template_doubles_the_training():
    single = flops(preset="authors-fewshot", method="dp")
    assert flops(preset="authors-fewshot") == 2 * single > 0
    assert flops(preset="fewshot", method="cloze", calibration_pairs=0) == single


def test_calibration_costs_its_own_pairs_and_no_second_test():
    plain, calibrated = ({"sample": 600, "calibrated": flag} for flag in (False, True))
    training = flops(preset="fewshot", calibration_pairs=0)
    test = flops([plain], preset="fewshot", calibration_pairs=0) - training
    assert flops([plain, calibrated], preset="fewshot", calibration_pairs=300) == pytest.approx(training + 1.5 * test)
    assert flops([calibrated], preset="fewshot", calibration_pairs=0) == training + test


def test_the_pairs_in_the_data_folder_count_and_a_checkpoint_takes_off_its_steps(tiny_data, tmp_path):
    whole, small = (work(shots=None, batch_size=12, data_dir=str(folder)) for folder in (tmp_path, tiny_data))
    assert (whole.steps, small.steps) == (327_260, 20)
    (tmp_path / "run" / "checkpoints" / "step-000000015").mkdir(parents=True)
    assert work(out=tmp_path, shots=None, batch_size=12, data_dir=str(tiny_data)).steps == 5


def test_table_3_needs_its_weights_disk_unless_they_are_dropped():
    table = [work([{}], preset="authors-fewshot")] * 125
    assert 135e9 < cost.total_bytes(table, SPEED, drop_weights=False) < 155e9
    assert cost.total_bytes(table, SPEED, drop_weights=True) < 17e9
