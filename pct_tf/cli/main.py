"""The `pct` command. Only the module of the command that was named is imported, so `--help` answers at once."""

import argparse
import atexit
import gc
import importlib
import io
import keyword
import os
import re
import sys
from collections.abc import Callable, Sequence

from pct_tf import __version__
from pct_tf.errors import InputError, naming_flags
from pct_tf.progress import showing_notices
from pct_tf.training.runtime import tune_process

COMMANDS = {
    "demo": "train XLM-R on a small built-in sample and test it in 15 languages",
    "doctor": "check the installation, and try all that a run does on the device that it would use",
    "data": "download benchmark data, or show how a pair file is understood",
    "task": "write or check a task file",
    "prompt": "show the question that a pair becomes",
    "train": "train a model into a run folder, or resume it",
    "import": "make a run of a trained classifier, such as an NLI model from the hub",
    "evaluate": "score a run or an export on labelled pairs",
    "calibrate": "fit a run to how common each label is in each language of your traffic",
    "threshold": "set the probability from which a label is the answer, or the precision that it must have",
    "predict": "label the pairs of a file",
    "export": "write a run as a SavedModel, an int8 LiteRT model or a Hugging Face model",
    "serve": "serve an export over HTTP",
    "report": "compare runs with each other and with the papers",
    "plot": "draw the mask states of two runs with t-SNE",
    "vectors": "train, align and evaluate word vectors",
}


def run_guarded(work: Callable[[], object]) -> int:
    """Run a command with notices on stderr, and turn a user's mistake into one message and exit status 2."""
    tune_process()
    try:
        with showing_notices(), naming_flags():
            work()
    except BrokenPipeError:
        # The reader left, as `head` does. Python would report the failed flush at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as interrupt:
        print(str(interrupt) or "interrupted", file=sys.stderr)
        return 130
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    words: list[str] = []
    for word in sys.argv[1:] if argv is None else argv:
        # argparse would take a value such as -1=contradiction for a flag.
        is_value = re.match(r"-\d+[=,]", word) and re.fullmatch(r"--[\w-]+", words[-1] if words else "")
        words.append(f"{words.pop()}={word}" if is_value else word)
    parser = argparse.ArgumentParser(prog="pct", description="Train on English pairs, predict in any language.")
    parser.add_argument("--version", action="version", version=f"pct-tf {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
        if words[:1] == [name]:
            # Each module's configure() adds its flags, and sets `handler` to a function of the parsed arguments.
            importlib.import_module(f"pct_tf.cli.{name}{'_' * keyword.iskeyword(name)}").configure(command)
    arguments = parser.parse_args(words)
    if argv is None and words[0] in ("predict", "evaluate", "calibrate", "threshold"):
        # TensorFlow would also import Keras 3, which takes seconds and serves nothing here.
        os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
        gc.set_threshold(200_000)  # imports make millions of objects, which each collection would go through
    status = run_guarded(lambda: arguments.handler(arguments))
    if argv is None and "ai_edge_litert" in sys.modules:
        # LiteRT logs as Python shuts it down, which would bury the command's last words.
        atexit.register(lambda: os.dup2(os.open(os.devnull, os.O_WRONLY), 2))
    return status
