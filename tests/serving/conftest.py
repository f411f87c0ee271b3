import functools

import pytest

import pct_tf
from pct_tf.run.calibration import Calibration
from tests import tiny

OFFSETS = {"en": [0.3, -0.5, 0.2], "de": [-1.0, 0.4, 0.6], "pt": [0.9, -0.1, -0.8]}


@pytest.fixture(scope="session")
def make_run(tiny_model, tmp_path_factory):
    """A calibrated run of one step, whose probabilities are far from 0 and 1, and so show any change of question."""

    @functools.cache
    def make(method, **options):
        settings = {"preset": "paper-fullshot", "epochs": 1, "warmup": 0.0, "learning_rate": 0.03, **options}
        pairs, out = tiny.labelled(tiny.make_pairs(3)), tmp_path_factory.mktemp(method)
        run = pct_tf.train("xnli", train=pairs, model=tiny_model, out=out, method=method, **settings)
        Calibration(OFFSETS).write(run.path / "calibration.json")
        return run

    return make


@pytest.fixture(scope="session")
def run(make_run):
    return make_run("pct")


@pytest.fixture(scope="session")
def version(run, tmp_path_factory):
    return run.export(tmp_path_factory.mktemp("export"))


@pytest.fixture(scope="session")
def model(version):
    from pct_tf.export.loaded import LoadedModel

    return LoadedModel(version)
