import json
import shutil
import sys
from types import SimpleNamespace

import pytest

from colab import pct_notebook, setup_environment
from pct_tf.tasks.settings import DEFAULT_MODEL, NLI_MODEL
from pct_tf.training import detection
from tests.installing import call
from tests.processes import CHECKOUT
from tests.training.programs import write_nvidia_smi


@pytest.fixture(autouse=True)
def no_devices(tmp_path, monkeypatch):
    monkeypatch.setattr(detection, "PCI_DEVICES", tmp_path / "pci")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")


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
    flags = pct_notebook.with_precision(["--epochs", 1], tmp_path / "new", DEFAULT_MODEL)
    assert flags == ["--epochs", "1", "--precision", precision]


def test_float16_is_chosen_only_for_xlm_r(tmp_path, tiny_model, tiny_deberta):
    write_nvidia_smi(tmp_path, "7.5")
    for model, precision in ((tiny_model, "float16"), (tiny_deberta, "float32"), (NLI_MODEL, "float32")):
        assert pct_notebook.with_precision(["--model", model], tmp_path, DEFAULT_MODEL)[-1] == precision
    assert pct_notebook.with_precision([], tmp_path)[-1] == "float32"


@pytest.mark.parametrize("name", ["fullshot", "fewshot", "own_pairs"])
@pytest.mark.parametrize("folder", ["content", "drive"])
def test_a_notebook_finds_its_source_again_after_a_disconnect(name, folder, tmp_path, monkeypatch):
    cells = json.loads((CHECKOUT / "colab" / f"{name}.ipynb").read_text())["cells"]
    settings, fetching = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"][:2]
    content, drive, cloud = (tmp_path / each for each in ("content", "drive", "cloud"))
    cloud.mkdir()
    shutil.make_archive(str((content if folder == "content" else cloud) / "pct-tf"), "zip", CHECKOUT, "colab")
    monkeypatch.setitem(sys.modules, "google.colab.drive", SimpleNamespace(mount=lambda _: drive.symlink_to(cloud)))
    monkeypatch.setitem(sys.modules, "pct_notebook", pct_notebook)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for _ in range(2):
        names = {}
        exec(settings.replace("/content/drive", str(drive)), names)
        names |= {"SOURCE": str(tmp_path / folder / "pct-tf.zip"), "WORK": str(content / "pct")}
        exec(fetching, names)
        assert (names["checkout"] / "colab" / "setup_environment.py").is_file()
        shutil.rmtree(content)
        drive.unlink()


def test_an_environment_that_was_left_half_built_is_built_again(tmp_path, monkeypatch):
    def install(*words):
        calls.append(words)
        (tmp_path / "env" / "bin" / "pct").mkdir(parents=True, exist_ok=True)
        if len(calls) == 1:
            raise RuntimeError

    calls = []
    monkeypatch.setattr(pct_notebook, "run", install)
    monkeypatch.setattr("os.environ", {})
    with pytest.raises(RuntimeError):
        pct_notebook.set_up(tmp_path / "env")
    for _ in range(2):
        pct_notebook.set_up(tmp_path / "env")
    assert len(calls) == 2


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_cpu_gets_what_it_is_fast_in_and_the_users_own_choice_stands(tmp_path, monkeypatch, precision):
    monkeypatch.setattr(detection, "cpu_has_bfloat16", lambda: precision == "bfloat16")
    assert setup_environment.find_device() == "cpu"
    assert pct_notebook.with_precision([], tmp_path) == ["--precision", precision]
    assert pct_notebook.with_precision(["--precision=bfloat16"], tmp_path) == ["--precision=bfloat16"]


def test_a_run_that_resumes_on_another_card_keeps_its_precision(tmp_path, capsys):
    write_nvidia_smi(tmp_path, "8.0")
    for name, record in (("seed1", ""), ("seed2", json.dumps({"settings": {"precision": "float16"}}))):
        (tmp_path / name).mkdir()
        (tmp_path / name / "run.json").write_text(record)
    for folder in (tmp_path, tmp_path / "seed2"):
        assert pct_notebook.with_precision([], folder, DEFAULT_MODEL) == ["--precision", "float16"]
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
