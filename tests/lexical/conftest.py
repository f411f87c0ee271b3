import numpy as np
import pytest

from pct_tf.vectors.dictionary import Dictionary
from pct_tf.vectors.word_vectors import WordVectors, unit_length
from tests.lexical import made_up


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
def aligned_vectors(tmp_path_factory):
    return made_up.write_aligned(tmp_path_factory.mktemp("aligned"))


@pytest.fixture(scope="session")
def made_up_data(tmp_path_factory):
    return made_up.write_data(tmp_path_factory.mktemp("made-up"))
