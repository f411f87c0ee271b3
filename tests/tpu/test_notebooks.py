"""The notebooks, top to bottom, on the machine with a TPU and with a Drive that notes what it is asked."""

import json
import shutil

import nbclient
import nbformat
import pytest

from tests.installing import call, copy_checkout
from tests.processes import CHECKOUT

pytestmark = pytest.mark.tpu

DRIVE = """
import sys, types
DRIVE = RUNS
sys.modules["google.colab.drive"] = types.SimpleNamespace(
    mount=lambda folder: print("<mount>"), flush_and_unmount=lambda: print("<flush>")
)
"""


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return copy_checkout(tmp_path_factory.mktemp("repository"))


@pytest.fixture
def execute(machine, tmp_path, monkeypatch):
    kernel = {"argv": [str(machine.python), "-m", "ipykernel_launcher", "-f", "{connection_file}"], "display_name": "."}
    (tmp_path / "kernels" / "machine").mkdir(parents=True)
    (tmp_path / "kernels" / "machine" / "kernel.json").write_text(json.dumps(kernel))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))

    def run(name, **values):
        """Replace the first cell's values, and give each code cell's output."""
        values |= {"RUNS": str(tmp_path / "runs"), "WORK": str(tmp_path / "work"), "ENVIRONMENT": str(machine.folder)}
        notebook = nbformat.read(CHECKOUT / "colab" / f"{name}.ipynb", as_version=4)
        cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
        cells[0].source += "".join(f"\n{key} {'+=' if key == 'FLAGS' else '='} {values[key]!r}" for key in values)
        cells[0].source += DRIVE
        resources = {"metadata": {"path": tmp_path}}
        nbclient.NotebookClient(notebook, timeout=1800, kernel_name="machine", resources=resources).execute()
        outputs = [
            "".join(each.get("text") or each["data"].get("text/html", "") for each in cell.outputs) for cell in cells
        ]
        assert outputs[1].startswith("<mount>") and "1 x tpu" in outputs[2]
        assert outputs[-1].startswith("<flush>")
        return outputs

    return run


def assert_ran_on_the_tpu(run_folder):
    record = json.loads((run_folder / "run.json").read_text())
    assert (record["state"], record["hardware"], record["settings"]["precision"]) == ("trained", "1 x tpu", "bfloat16")


def test_fullshot_from_a_git_url(execute, repository, tiny_model, tiny_data, tmp_path):
    shutil.copytree(tiny_data, tmp_path / "work" / "data")
    flags = ["--model", str(tiny_model), "--tables", "7", "--seeds", "1,2", "--sample", "3"]
    outputs = execute("fullshot", SOURCE=repository.as_uri(), FLAGS=flags)
    assert "in bfloat16" in outputs[2] and "will take about" in outputs[3] and "training" not in outputs[3]
    for seed in (1, 2):
        assert_ran_on_the_tpu(next(tmp_path.glob(f"runs/fullshot/*-seed{seed}")))
    assert "<table" in outputs[-2] and "ours, 2 seeds" in outputs[-2]


def test_fewshot_runs_the_recipe_of_table_3(execute, repository, tiny_model, tiny_data, tmp_path):
    shutil.copytree(tiny_data, tmp_path / "work" / "data")
    flags = ["--model", str(tiny_model), "--epochs", "1", "--seeds", "1", "--languages", "en", "--method", "pct"]
    assert "<table" in execute("fewshot", SOURCE=repository.as_uri(), FLAGS=flags)[-2]
    (run,) = tmp_path.glob("runs/table3/*")
    assert_ran_on_the_tpu(run)
    assert json.loads((run / "run.json").read_text())["preset"] == "authors-fewshot"


def test_own_pairs_from_an_archive(execute, repository, tiny_nli, tmp_path):
    archive = str(tmp_path / "pct-tf.zip")
    call("git", "archive", "--prefix=pct-tf/", "--output", archive, "HEAD", cwd=repository)
    outputs = execute("own_pairs", SOURCE=archive, FLAGS=["--model", str(tiny_nli)])
    assert_ran_on_the_tpu(tmp_path / "runs" / "own-pairs")
    assert (tmp_path / "runs" / "uploads" / "own-pairs" / "reviews.csv").exists()
    assert any("Illumina tutta la stanza." in output and "probability_" in output for output in outputs)
    assert (tmp_path / "runs" / "own-pairs-savedmodel" / "1" / "saved_model.pb").exists()
