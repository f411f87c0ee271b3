"""Run these with `.ci/tpu-stack && .venv-tpu-stack/bin/pytest -m tpu tests/tpu`."""

import os
import subprocess
import sys
import sysconfig

import pytest

from pct_tf.training.runtime import library_versions
from tests.installing import call
from tests.processes import CHECKOUT


class Machine:
    """A Python environment in which every process finds the TPU of stand_in.py. It borrows this one's packages."""

    def __init__(self, folder):
        self.folder, self.python = folder, folder / "bin" / "python"
        call(sys.executable, "-m", "venv", "--without-pip", folder)
        (folder / "libtpu").mkdir()
        (chip := folder / "pci" / "0000:00:04.0").mkdir(parents=True)
        (chip / "vendor").write_text("0x1ae0\n")
        (chip / "device").write_text("0x0063\n")
        self.packages = next(folder.glob("lib/*/site-packages"))
        hook = f"import tests.tpu.stand_in; tests.tpu.stand_in.install({str(folder)!r})"
        (self.packages / "stand_in.pth").write_text(f"{CHECKOUT}\n{sysconfig.get_path('purelib')}\n{hook}\n")
        (pct := folder / "bin" / "pct").write_text(f'#!/bin/sh\nexec "{self.python}" -m pct_tf "$@"\n')
        pct.chmod(0o755)

    def run(self, *words, status=0, **variables):
        """Run Python with these arguments, and check how it ends."""
        environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
        command = [str(word) for word in (self.python, *words)]
        result = subprocess.run(command, env=environment, cwd=CHECKOUT, capture_output=True, text=True, timeout=1800)
        assert result.returncode == status, result.stdout + result.stderr
        return result


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    assert "tensorflow-tpu" in library_versions(), __doc__
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_OFFLINE", "1")
        # This process may have started TensorFlow. The machine's must get there by themselves.
        for name in ("FORCE_TF_AVAILABLE", "USE_TF", "TF_CPP_MIN_LOG_LEVEL"):
            patch.delenv(name, raising=False)
        yield Machine(tmp_path_factory.mktemp("machine"))
