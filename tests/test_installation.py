"""The package as others get it: a wheel, a git URL, the notebooks and the TPU's requirements."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import nbclient
import nbformat
import pytest

from colab import setup_environment
from tests.processes import CHECKOUT

pytestmark = pytest.mark.slow


def call(*words, **options):
    result = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree's own files, as a git repository elsewhere."""
    folder = tmp_path_factory.mktemp("repository")
    for name in call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT).splitlines():
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    for words in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "."],
    ):
        call("git", *words, cwd=folder)
    return folder


def install(source, folder):
    """An environment with its own copy of pct-tf, and this one's other packages, which are large."""
    call(sys.executable, "-m", "venv", "--without-pip", folder)
    python = folder / "bin" / "python"
    call(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", source)
    (next(folder.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert call(python, "-c", "import pct_tf; print(pct_tf.__file__)", cwd=folder).startswith(str(folder))
    return folder


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_package_runs_the_demo(repository, tiny_model, tmp_path, way):
    source = f"git+{repository.as_uri()}"
    if way == "wheel":
        call(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", repository)
        source = next(tmp_path.glob("dist/*.whl"))
    pct = install(source, tmp_path / "environment") / "bin" / "pct"
    assert "no benchmark" in call(pct, "demo", "--model", tiny_model, "--epochs", 1, cwd=tmp_path)
    call(pct, "report", "runs/demo", "--out", "report", cwd=tmp_path)
    assert (tmp_path / "report" / "report.html").exists()


@pytest.mark.parametrize("name", ["fullshot", "fewshot"])
def test_a_notebook_runs_top_to_bottom(repository, tiny_model, tiny_data, tmp_path, monkeypatch, name):
    """One takes a git URL and the other an archive. Only the first cell's values are replaced."""
    source, flags = repository.as_uri(), ["--model", str(tiny_model), "--epochs", "1"]
    values = {"RUNS": str(tmp_path / "runs"), "WORK": str(tmp_path / "work"), "ENVIRONMENT": sys.prefix}
    if name == "fullshot":
        flags += ["--seeds", "1,2", "--drop-weights"]
        shutil.copytree(tiny_data, tmp_path / "work" / "data")
    else:
        source = str(tmp_path / "pct-tf.zip")
        call("git", "archive", "--prefix=pct-tf/", "--output", source, "HEAD", cwd=repository)
    notebook = nbformat.read(CHECKOUT / "colab" / f"{name}.ipynb", as_version=4)
    first = next(cell for cell in notebook.cells if cell.cell_type == "code")
    first.source += "".join(
        f"\n{key} = {value!r}" for key, value in {**values, "SOURCE": source, "FLAGS": flags}.items()
    )
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    nbclient.NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()
    product = "fullshot-report/report.html" if name == "fullshot" else "fewshot-savedmodel/1/saved_model.pb"
    assert (tmp_path / "runs" / product).exists()


def resolve_for_tpu(folder, requirements, *options):
    """Resolved only: nothing is installed or loaded."""
    (folder / "requirements.txt").write_text("\n".join(requirements))
    target = ["--python-version", "3.12", "--python-platform", "x86_64-manylinux_2_35", "--no-python-downloads"]
    return call(*setup_environment.UV, "pip", "compile", *target, *options, folder / "requirements.txt")


def test_the_tpus_requirements_other_than_libtpu_resolve_without_plain_tensorflow(tmp_path):
    _, first, second = setup_environment.commands("tpu", tmp_path)
    file, *others = first[first.index("-r") + 1 :]
    (tmp_path / "excluded.txt").write_text("libtpu")
    pins = resolve_for_tpu(tmp_path, [f"-r {file}", *others], "--excludes", tmp_path / "excluded.txt")
    resolved = [line.split("==")[0] for line in pins.splitlines()]
    assert {"tensorflow-tpu", "transformers", "pandas"} <= set(resolved)
    assert "tensorflow" not in resolved
    companions = second[second.index("--no-deps") + 1 : -1]
    assert "tensorflow-text==2.19.0" in resolve_for_tpu(tmp_path, companions, "--no-deps")


def test_libtpu_resolves_with_the_tpus_tensorflow(tmp_path):
    """Apart from the other requirements, since some registries refuse this package."""
    try:
        pins = resolve_for_tpu(tmp_path, [f"-r {CHECKOUT / 'colab' / 'requirements-tpu.txt'}"])
    except AssertionError as error:
        if "libtpu was not found" in str(error) and "403 Forbidden" in str(error):
            pytest.skip("the package registry refuses libtpu (403)")
        raise
    resolved = [line.split("==")[0] for line in pins.splitlines()]
    assert {"tensorflow-tpu", "libtpu"} <= set(resolved)
    assert "tensorflow" not in resolved
