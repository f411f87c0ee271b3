import json
import sys

import pytest

from colab import pct_notebook, setup_environment
from pct_tf.devices import detection
from tests.devices.programs import write_nvidia_smi
from tests.installing import call
from tests.processes import CHECKOUT


@pytest.fixture(autouse=True)
def no_devices(tmp_path, monkeypatch):
    monkeypatch.setattr(detection, "PCI_DEVICES", tmp_path / "pci")
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.mark.parametrize(
    ("capabilities", "precision"),
    [
        ("6.0", "float32"),
        ("7.0", "float16"),
        ("7.5", "float16"),
        ("8.0", "bfloat16"),
        ("12.0", "bfloat16"),
        ("8.9\n7.5", "float16"),
        ("[N/A]", "float32"),
    ],
)
def test_a_new_run_gets_the_precision_that_the_card_is_fast_in(tmp_path, capabilities, precision):
    write_nvidia_smi(tmp_path, capabilities)
    assert setup_environment.find_device() == "gpu"
    assert pct_notebook.with_precision(["--epochs", 1], tmp_path / "new") == ["--epochs", "1", "--precision", precision]


def test_a_cpu_gets_float32_and_the_users_own_choice_stands(tmp_path):
    assert setup_environment.find_device() == "cpu"
    assert pct_notebook.with_precision([], tmp_path) == ["--precision", "float32"]
    assert pct_notebook.with_precision(["--precision=bfloat16"], tmp_path) == ["--precision=bfloat16"]


def test_a_run_that_resumes_on_another_card_keeps_its_precision(tmp_path, capsys):
    write_nvidia_smi(tmp_path, "8.0")
    for name, record in (("seed1", ""), ("seed2", json.dumps({"settings": {"precision": "float16"}}))):
        (tmp_path / name).mkdir()
        (tmp_path / name / "run.json").write_text(record)
    for folder in (tmp_path, tmp_path / "seed2"):
        assert pct_notebook.with_precision([], folder) == ["--precision", "float16"]
        assert "began in float16" in capsys.readouterr().out


def test_the_doctor_gets_the_last_value_of_each_flag_that_it_knows():
    flags = ["--accumulation", "2", "--drop-weights", "--seeds", "1,2", "--accumulation=4", "--max-train", "9"]
    assert pct_notebook.pick_flags(flags, "model", "accumulation", "max-train") == [
        "--accumulation",
        "4",
        "--max-train",
        "9",
    ]


def test_colabs_own_python_needs_only_the_standard_library():
    call(sys.executable, "-S", "-c", "import pct_notebook, setup_environment", cwd=CHECKOUT / "colab")
