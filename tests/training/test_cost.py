"""The estimate that the experiment scripts give on a CPU."""

import pytest

from experiments.runner.cost import job_flops
from experiments.runner.grid import Job


def flops(evaluations=(), **training):
    return job_flops(Job("run", {"task": "xnli", "shots": 16, "epochs": 10, **training}, evaluations))


def test_only_a_second_template_doubles_the_training():
    single = flops(preset="paper-fewshot", method="dp")
    assert flops(preset="paper-fewshot") == 2 * single > 0
    assert flops(preset="fewshot", method="cloze", calibration_pairs=0) == single


def test_calibration_costs_its_own_pairs_and_no_second_test():
    plain, calibrated = ({"sample": 600, "calibrated": flag} for flag in (False, True))
    training = flops(preset="fewshot", calibration_pairs=0)
    test = flops([plain], preset="fewshot", calibration_pairs=0) - training
    assert flops([plain, calibrated], preset="fewshot", calibration_pairs=300) == pytest.approx(training + 1.5 * test)
    assert flops([calibrated], preset="fewshot", calibration_pairs=0) == training + test
