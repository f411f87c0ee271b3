"""What both notebooks do in Colab's own Python, which has none of the package's dependencies."""

import codecs
import importlib
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent


def run(*words: object) -> None:
    """Run a command with its output in the cell. A failure stops the notebook, as `!command` would not."""
    command = [str(word) for word in words]
    print("$", shlex.join(command))
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    # In its own process group, so that the stop button reaches it once, through us, and it writes a checkpoint.
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, process_group=0) as process:
        assert process.stdout is not None
        while True:
            try:
                if not (chunk := os.read(process.stdout.fileno(), 4096)):
                    break
                print(decoder.decode(chunk), end="", flush=True)
            except KeyboardInterrupt:
                os.killpg(process.pid, signal.SIGINT)
    if process.returncode:
        raise RuntimeError(f"the command ended with status {process.returncode}, and its message is above")


def set_up(environment: str | Path) -> tuple[Path, Path]:
    """Build the environment unless it is there. -> its python, and its pct"""
    programs = Path(environment, "bin")
    if not (programs / "pct").exists():
        run(sys.executable, CHECKOUT / "colab" / "setup_environment.py", "--environment", environment)
    # The notebook's own choices would reach the commands, whose environment lacks what they name.
    for name in ("MPLBACKEND", "PYTHONPATH"):
        os.environ.pop(name, None)
    return programs / "python", programs / "pct"


def mount_drive(folder: str | Path) -> Path:
    """Mount Google Drive if `folder` is on it, and make the folder."""
    if Path(folder).is_relative_to("/content/drive"):
        importlib.import_module("google.colab.drive").mount("/content/drive")
    Path(folder).mkdir(parents=True, exist_ok=True)
    return Path(folder)
