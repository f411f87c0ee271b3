"""A process that runs one version of the package: `python worker.py CHECKOUT`.

It reads a request from each line of stdin and answers on a line of stdout, so TensorFlow is imported only once.
"""

import argparse
import contextlib
import io
import json
import os
import runpy
import sys
import traceback
from pathlib import Path
from unittest import mock

CHECKOUT = Path(sys.argv[1]).resolve()


def command(words):
    """Run `pct ...` or `python experiments/NAME.py ...`, and give its exit status."""
    try:
        if words[0] == "pct":
            from pct_tf.cli.main import main

            return main(words[1:])
        with mock.patch.object(sys, "argv", words[1:]):
            runpy.run_path(str(CHECKOUT / words[1]), run_name="__main__")
    except SystemExit as stop:
        return stop.code or 0
    return 0


class ParserReached(BaseException):
    """Holds a command's parser, and the words that it was about to read."""


def parser_of(words):
    def stop(parser, args=None, namespace=None):
        raise ParserReached(parser, sys.argv[1:] if args is None else args)

    with mock.patch.object(argparse.ArgumentParser, "parse_args", stop):
        try:
            status = command(words)
        except ParserReached as reached:
            return reached.args
    raise AssertionError(f"{words} ended with status {status} before it read its arguments")


def accepts(words):
    """Whether a command line is understood. Nothing of it is run."""
    parser, arguments = parser_of(words)
    try:
        parser.parse_args(arguments)
    except SystemExit as stop:
        return not stop.code
    return True


def python(code, **names):
    """Run a program that is given `names`, and give what it leaves in `answer`."""
    names |= {"accepts": accepts, "parser_of": parser_of}
    exec(code, names)
    return names.get("answer")


def check_imports():
    """An editable install would quietly supply any module that this version lacks."""
    for name, module in list(sys.modules.items()):
        if name.split(".")[0] in ("pct_tf", "experiments", "tests") and getattr(module, "__file__", None):
            assert Path(module.__file__).resolve().is_relative_to(CHECKOUT), f"{name} came from {module.__file__}"


def serve_requests():
    sys.path[0] = str(CHECKOUT)
    # Libraries and child processes write to the real stdout too, so the answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        request = json.loads(line)
        os.chdir(request["folder"])
        stdout, stderr = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
        try:
            with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
                reply = {"value": {"command": command, "python": python}[request["action"]](**request["arguments"])}
            check_imports()
        except Exception:
            reply = {"traceback": traceback.format_exc()}
        reply |= {"stdout": stdout.buffer.getvalue().decode(), "stderr": stderr.buffer.getvalue().decode()}
        print(json.dumps(reply), file=answers, flush=True)


if __name__ == "__main__":
    serve_requests()
