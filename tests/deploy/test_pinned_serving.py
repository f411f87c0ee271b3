"""SavedModels in a session of the TensorFlow that the Dockerfile's server is built from."""

import os

import numpy as np
import pytest

from tests.deploy import cases


@pytest.mark.slow
def test_the_pinned_servers_tensorflow_runs_each_kind_of_graph(run, other_runs, tmp_path):
    if not (python := os.environ.get("PCT_TEST_SERVING_PYTHON")):
        pytest.skip("set PCT_TEST_SERVING_PYTHON to the Python that .ci/serving-stack builds")
    for each in (run, other_runs["read-out"], other_runs["BERT, read-out"]):
        version = each.export(tmp_path)
        answers = cases.in_plain_tensorflow(version, [cases.ALL], python)
        assert f"FROM tensorflow/serving:{answers['tensorflow']}\n" in (version / "Dockerfile").read_text()
        np.testing.assert_allclose(
            answers["session"][0]["probabilities"], cases.expected(each, cases.ALL)[1], atol=1e-4
        )
