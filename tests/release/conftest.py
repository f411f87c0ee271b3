import io
import os
import socket
import subprocess
import tarfile
from contextlib import closing

import pytest

from tests.processes import CHECKOUT
from tests.release.stored import Stored
from tests.release.versions import RELEASE, SECOND_RELEASE, THIRD_RELEASE, Version


@pytest.fixture(scope="session")
def environment(tmp_path_factory):
    """No model cache and no hub, and for data sets a port of ours that refuses every connection."""
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        yield {
            **os.environ,
            # More threads only wait for each other on a model this small.
            **dict.fromkeys(("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"), "1"),
            "HF_HUB_OFFLINE": "1",
            "HF_HOME": str(tmp_path_factory.mktemp("no-models")),
            "PCT_DATA_MIRROR": f"http://127.0.0.1:{refusing.getsockname()[1]}",
        }


def checked_out(commit, environment, checkout):
    git = ["git", "-C", CHECKOUT]
    if subprocess.run([*git, "cat-file", "-e", f"{commit}^{{commit}}"], capture_output=True).returncode:
        pytest.skip(f"the release, commit {commit}, is not in this clone: run `git fetch --unshallow`")
    with tarfile.open(fileobj=io.BytesIO(subprocess.check_output([*git, "archive", commit]))) as archive:
        archive.extractall(checkout, filter="data")
    with closing(Version(checkout, environment)) as version:
        yield version


@pytest.fixture(scope="session")
def release(environment, tmp_path_factory):
    yield from checked_out(RELEASE, environment, tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="session")
def second_release(environment, tmp_path_factory):
    yield from checked_out(SECOND_RELEASE, environment, tmp_path_factory.mktemp("second-release"))


@pytest.fixture(scope="session")
def third_release(environment, tmp_path_factory):
    yield from checked_out(THIRD_RELEASE, environment, tmp_path_factory.mktemp("third-release"))


@pytest.fixture(scope="session")
def present(environment):
    with closing(Version(CHECKOUT, environment)) as version:
        yield version


@pytest.fixture(scope="session")
def stored(release, tmp_path_factory):
    return Stored(release, tmp_path_factory.mktemp("stored"))


@pytest.fixture
def folder(stored, tmp_path):
    """A working folder with the models and the data, and no runs."""
    stored.copy_inputs(tmp_path)
    return tmp_path
