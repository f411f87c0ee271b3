"""Every function that a run sends to the TPU passes the TPU bridge whole, and lowers to HLO with fixed shapes."""

import json
import re

import pytest

from tests.tpu.lower_steps import RUNS

pytestmark = pytest.mark.tpu


@pytest.fixture(scope="module", params=[1, 8])
def replicas(request):
    return request.param


@pytest.fixture(scope="module")
def lowered(machine, replicas, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lowered")
    machine.run("-m", "tests.tpu.lower_steps", folder, STAND_IN_COMPILE=replicas)
    return json.loads((folder / "lowered.json").read_text())


def products(function):
    return [line for line in function["hlo"].splitlines() if re.search(r'mhlo\.dot(_general)?"', line)]


@pytest.mark.parametrize("name", RUNS)
def test_training_and_prediction_stay_on_the_tpu(lowered, replicas, name):
    assert [fault for function in lowered[name] for fault in function["faults"]] == []
    [training] = (function["hlo"] for function in lowered[name] if "tf.aliasing_output" in function["hlo"])
    # The token match and the read-out are each fitted from a function of their own.
    assert len(lowered[name]) >= (3 if name in ("fewshot", "nli") else 2)
    assert "mhlo.cross-replica-sum" in training


def test_no_float32_product_is_rounded(lowered):
    for function in (function for name in RUNS for function in lowered[name]):
        assert products(function)
        assert all(line.count("precision HIGHEST") == 2 for line in products(function))


def test_bfloat16_reaches_the_encoders_products_and_not_the_heads(lowered):
    for function in lowered["bfloat16"]:
        in_bfloat16 = ["xbf16>" in line for line in products(function)]
        assert len(in_bfloat16) / 2 < sum(in_bfloat16) < len(in_bfloat16)


@pytest.mark.parametrize(("name", "fault"), [("string op", "sent to the host"), ("boolean mask", "shape not fixed")])
def test_an_unfit_step_is_caught(lowered, name, fault):
    (function,) = lowered[name]
    assert any(each.startswith(fault) for each in function["faults"]), function["faults"]
