"""The package as others get it: a wheel, a git URL, and the TPU's requirements."""

import sys
import sysconfig

import pytest

from colab import setup_environment
from tests.installing import call, copy_checkout
from tests.processes import CHECKOUT

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return copy_checkout(tmp_path_factory.mktemp("repository"))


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
