import functools

import pytest

import pct_tf
from pct_tf.own_task.calibration import Calibration
from tests import tiny
from tests.deploy import cases

OFFSETS = {"en": [0.3, -0.5, 0.2], "de": [-1.0, 0.4, 0.6], "pt": [0.9, -0.1, -0.8]}


@pytest.fixture(scope="session")
def make_run(tiny_model, tmp_path_factory):
    """A calibrated run of one step, whose probabilities are far from 0 and 1, and so show any change of question."""

    @functools.cache
    def make(method, **options):
        settings = {"model": tiny_model, "preset": "paper-fullshot", "epochs": 1, "warmup": 0.0, "learning_rate": 0.03}
        pairs, out = tiny.labelled(tiny.make_pairs(21 if method == "nli" else 3)), tmp_path_factory.mktemp(method)
        run = pct_tf.train("xnli", train=pairs, out=out, method=method, **settings | options)
        Calibration(OFFSETS).write(run.path / "calibration.json")
        return run

    return make


@pytest.fixture(scope="session")
def other_runs(make_run, tiny_deberta, tiny_bert, tiny_nli, tmp_path_factory):
    """Runs of the other backbones, of added tokens, and of trained classifiers."""
    with_added = {
        kind: tiny.add_tokens(tiny.write_checkpoint(tmp_path_factory.mktemp(kind), kind=kind, spare_ids=2))
        for kind in ("xlm-roberta", "deberta-v2")
    }
    read_out = {"preset": "nli", "epochs": 0}
    return {
        "DeBERTa, token match": make_run("pct", model=tiny_deberta, preset="fewshot"),
        "DeBERTa, soft prompt, added tokens": make_run("sp", model=with_added["deberta-v2"]),
        "added tokens": make_run("ft", model=with_added["xlm-roberta"]),
        "BERT, mixed prompt": make_run("mp", model=tiny_bert),
        "BERT, read-out": make_run("nli", model=make_run("ft", model=tiny_bert).path, **read_out),
        "imported": pct_tf.import_model(tiny_nli, out=tmp_path_factory.mktemp("imported")),
        "read-out": make_run("nli", model=tiny_nli, **read_out),
        "read-out of PCT": make_run("nli", model=make_run("pct").path, **read_out),
        "read-out of a soft prompt": make_run("nli", model=make_run("sp").path, **read_out),
    }


@pytest.fixture(scope="session")
def run(make_run):
    return make_run("pct")


@pytest.fixture(scope="session")
def version(run, tmp_path_factory):
    return run.export(tmp_path_factory.mktemp("export"))


@pytest.fixture(scope="session")
def model(version):
    from pct_tf.deploy.loaded import LoadedModel

    return LoadedModel(version)


@pytest.fixture(scope="session")
def litert(run, tmp_path_factory):
    return run.export(tmp_path_factory.mktemp("litert"), to="litert", check=cases.ALL)
