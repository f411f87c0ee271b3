"""What a user sees when a library fails as it loads. Each library here is a line or two of Python."""

import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from pct_tf.training import runtime
from tests.processes import CHECKOUT

NOISE = "import os; os.write(2, b'F0000 said the native library\\n')\n"
ABORT = "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); os.abort()"
QUIET_END = "from unittest.mock import Mock; config = Mock()"


def load(folder, tensorflow, for_tpu=False):
    for name, source in {"tensorflow": tensorflow, "tensorflow_text": "", "tf_keras": ""}.items():
        (folder / f"{name}.py").write_text(source)
    variables = {"PJRT_DEVICE": "TPU", "TF_PLUGGABLE_DEVICE_LIBRARY_PATH": str(folder)} if for_tpu else {}
    code = "from pct_tf.training.runtime import start_tensorflow; start_tensorflow()"
    environment = {"PYTHONPATH": str(CHECKOUT), **variables}
    return subprocess.run([sys.executable, "-c", code], cwd=folder, env=environment, capture_output=True, text=True)


def test_the_noise_of_a_good_import_is_not_shown(tmp_path):
    result = load(tmp_path, NOISE + QUIET_END)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("for_tpu", [False, True])
def test_a_native_abort_shows_its_message(tmp_path, for_tpu):
    result = load(tmp_path, NOISE + ABORT, for_tpu)
    assert result.returncode == -signal.SIGABRT
    assert result.stderr.startswith("F0000 said the native library\nerror: the process ended while TensorFlow was")
    assert ("use a GPU" in result.stderr) == for_tpu


@pytest.mark.parametrize("for_tpu", [False, True])
def test_a_failed_import_shows_its_message_once(tmp_path, for_tpu):
    result = load(tmp_path, NOISE + "raise ImportError('undefined symbol')", for_tpu)
    assert result.stderr.count("F0000") == 1 and "the process ended" not in result.stderr
    last_line = result.stderr.splitlines()[-1]
    assert "undefined symbol" in last_line and ("use a GPU" in last_line) == for_tpu


def test_an_inherited_tpu_library_is_forgotten_off_the_tpu(monkeypatch):
    monkeypatch.setattr(os, "environ", {"TPU_LIBRARY_PATH": "theirs.so"})
    seen = []
    monkeypatch.setattr(runtime, "importlib", SimpleNamespace(import_module=lambda _: seen.append(dict(os.environ))))
    runtime._import_libraries(quiet=False)
    assert seen == [{}] * 3
