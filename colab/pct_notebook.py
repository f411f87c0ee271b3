"""What the notebooks do in Colab's own Python, which has none of the package's dependencies."""

import argparse
import codecs
import importlib
import json
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(CHECKOUT))

from pct_tf.training.detection import fast_precision  # noqa: E402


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
    """Build the environment unless it is there and whole. -> its python, and its pct"""
    programs, unfinished = Path(environment, "bin"), Path(f"{environment}.unfinished")
    if unfinished.exists() or not (programs / "pct").exists():
        unfinished.touch()
        run(sys.executable, CHECKOUT / "colab" / "setup_environment.py", "--environment", environment)
        unfinished.unlink()
    # The notebook's own choices would reach the commands, whose environment lacks what they name.
    for name in ("MPLBACKEND", "PYTHONPATH"):
        os.environ.pop(name, None)
    return programs / "python", programs / "pct"


def begun_precision(folder: Path) -> str | None:
    """That of the run in `folder`, or of the runs just below it."""
    for record in sorted([*folder.glob("run.json"), *folder.glob("*/run.json")]):
        # A disconnect can leave the newest files on Drive empty.
        with suppress(ValueError):
            return json.loads(record.read_bytes())["settings"]["precision"]
    return None


def is_xlm_roberta(model: str) -> bool:
    """Whether a folder, a run or a hub name is known to be of that architecture."""
    for config in (Path(model, "config.json"), Path(model, "model", "config.json")):
        if config.is_file():
            return json.loads(config.read_bytes()).get("model_type") == "xlm-roberta"
    return model.startswith(("FacebookAI/xlm-roberta-", "xlm-roberta-", "microsoft/infoxlm-"))


def with_precision(flags: Sequence[object], folder: Path, default_model: str = "") -> list[str]:
    """`flags`, and a --precision if they have none: the one that `folder` began with, or else the fast one.

    `default_model` is what the command trains without --model, if that is certain.
    """
    words = [str(flag) for flag in flags]
    if pick_flags(words, "precision"):
        return words
    fast = fast_precision()
    if fast == "float16" and not is_xlm_roberta([default_model, *pick_flags(words, "model")][-1]):
        fast = "float32"  # DeBERTa gives NaN in float16
    precision = begun_precision(folder) or fast
    if precision != fast:
        print(f"{folder} began in {precision} and keeps it. To begin again in {fast}, choose another NAME.")
    return [*words, "--precision", precision]


def pick_flags(flags: Sequence[str], *names: str) -> list[str]:
    """The named flags among `flags`, each with its last value."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for name in names:
        parser.add_argument(f"--{name}", dest=name)
    given = vars(parser.parse_known_args(flags)[0])
    return [word for name in names if given[name] is not None for word in (f"--{name}", given[name])]


def flush_drive(folder: Path, mount_point: str) -> None:
    """If `folder` is on Google Drive, wait until all that was written has been uploaded."""
    if folder.is_relative_to(mount_point):
        drive = importlib.import_module("google.colab.drive")
        drive.flush_and_unmount()
        print("All that was written so far is on Drive.")
        # Otherwise a cell that is run again would write to the runtime's own disk, under Drive's name.
        drive.mount(mount_point)
