import pytest

from tests.word_vectors import made_up


@pytest.fixture(scope="session")
def aligned_vectors(tmp_path_factory):
    return made_up.write_aligned(tmp_path_factory.mktemp("aligned"))


@pytest.fixture(scope="session")
def made_up_data(tmp_path_factory):
    return made_up.write_data(tmp_path_factory.mktemp("made-up"))
