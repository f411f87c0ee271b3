import shutil

import pytest

import pct_tf
from tests import tiny


@pytest.fixture
def run(trained_run, tmp_path):
    """A copy of the trained run that shares its loaded model, until its files change."""
    copy = pct_tf.load(
        shutil.copytree(trained_run.path, tmp_path / "run", ignore=shutil.ignore_patterns("evaluations"))
    )
    copy._trained._predictor = trained_run._trained.predictor()
    return copy


@pytest.fixture
def rows():
    return tiny.labelled(tiny.make_pairs(24))


@pytest.fixture
def train_again(rows, tiny_model):
    """The call that made the trained run."""
    same = {"train": rows, "model": tiny_model, "preset": "paper-fullshot", "epochs": 40, "batch_size": 12}
    return lambda out, **changes: pct_tf.train("xnli", out=out, **{**same, "learning_rate": 0.02, **changes})
