import os
from pathlib import Path

import pytest

from pct_tf.devices.runtime import keep_freed_memory
from tests import tiny

# Test modules import TensorFlow themselves, before the package can make it quiet.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
keep_freed_memory()
# A closed port on this machine, so that no test can fetch a data set from its real address.
os.environ["PCT_DATA_MIRROR"] = "http://127.0.0.1:9"


@pytest.fixture(scope="session")
def real_data():
    if "PCT_TEST_DATA" not in os.environ:
        pytest.skip("set PCT_TEST_DATA to a folder of the real data sets")
    return Path(os.environ["PCT_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return tiny.write_checkpoint(tmp_path_factory.mktemp("tiny-model"))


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
