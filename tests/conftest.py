import os
from pathlib import Path

import numpy as np
import pytest

from pct_tf.tasks.task_file import load_task
from pct_tf.training.runtime import tune_process
from pct_tf.word_vectors.dictionary import Dictionary
from pct_tf.word_vectors.vectors import WordVectors, unit_length
from tests import tiny

# Test modules import TensorFlow themselves, before the package can make it quiet.
tune_process()
# The tests are of a CPU, whatever else the machine has.
os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
# A closed port on this machine, so that no test can fetch a data set from its real address.
os.environ["PCT_DATA_MIRROR"] = "http://127.0.0.1:9"


@pytest.fixture(scope="session")
def real_data():
    if "PCT_TEST_DATA" not in os.environ:
        pytest.skip("set PCT_TEST_DATA to a folder of the real data sets")
    return Path(os.environ["PCT_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def xnli():
    return load_task("xnli")


@pytest.fixture(scope="session")
def pawsx():
    return load_task("pawsx")


@pytest.fixture
def write(tmp_path):
    def write(content, name="pairs.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def planted():
    """Two tables of 600 words, the second a noisy rotation of the first, with a training and a test dictionary."""
    generator = np.random.default_rng(0)
    rotation = np.linalg.qr(generator.normal(size=(20, 20)))[0]
    points = unit_length(generator.normal(size=(600, 20)))
    order = generator.permutation(600)
    images = unit_length(points @ rotation.T + generator.normal(scale=0.05, size=points.shape))
    source = WordVectors([f"s{row}" for row in range(600)], points)
    target = WordVectors([f"t{row}" for row in order], images[order])
    train, test = (Dictionary(tuple((f"s{row}", f"t{row}") for row in rows)) for rows in (range(200), range(200, 600)))
    return source, target, train, test, rotation


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return tiny.write_checkpoint(tmp_path_factory.mktemp("tiny-model"))


@pytest.fixture(scope="session")
def tiny_deberta(tmp_path_factory):
    return tiny.write_checkpoint(tmp_path_factory.mktemp("tiny-deberta"), kind="deberta-v2")


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    return tiny.write_checkpoint(tmp_path_factory.mktemp("tiny-bert"), kind="bert")


@pytest.fixture(scope="session")
def tiny_nli(tmp_path_factory):
    return tiny.write_checkpoint(tmp_path_factory.mktemp("tiny-nli"), kind="deberta-v2", labels=tiny.NLI_LABELS)


@pytest.fixture(scope="session")
def peer_python():
    if "PCT_TEST_PEER_PYTHON" not in os.environ:
        pytest.skip("set PCT_TEST_PEER_PYTHON to a Python that has torch and transformers 5")
    return os.environ["PCT_TEST_PEER_PYTHON"]


@pytest.fixture(scope="session")
def tiny_data(tmp_path_factory):
    return tiny.write_benchmarks(tmp_path_factory.mktemp("tiny-data"))


@pytest.fixture(scope="session")
def trained_run(tiny_model, tmp_path_factory):
    """A PCT run that has learned the made-up pairs. Copy its folder before changing it."""
    import pct_tf

    return pct_tf.train(
        "xnli",
        train=tiny.labelled(tiny.make_pairs(24)),
        model=tiny_model,
        out=tmp_path_factory.mktemp("runs") / "pct",
        preset="paper-fullshot",
        epochs=40,
        batch_size=12,
        learning_rate=0.02,
    )
