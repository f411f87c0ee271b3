"""Running the product in a process of its own, as a user does."""

import contextlib
import json
import os
import resource
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent


def start(*words, before="", **variables):
    """Start `pct WORDS` with no network for models. `before` is Python that runs first."""
    code = f"import sys\n{before}\nfrom pct_tf.cli.main import main\nsys.exit(main())"
    environment = {**os.environ, "HF_HUB_OFFLINE": "1", **{name: str(value) for name, value in variables.items()}}
    environment.pop("TF_CPP_MIN_LOG_LEVEL", None)
    pipe = subprocess.PIPE
    command = [sys.executable, "-c", code, *map(str, words)]
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, env=environment, cwd=CHECKOUT)


def finish(process, stdin=""):
    try:
        stdout, stderr = process.communicate(stdin, timeout=900)
    finally:
        process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def pct(*words, stdin="", **options):
    return finish(start(*words, **options), stdin)


def answer(command, question):
    """Give `question` to a program as JSON, and read the JSON on its last line."""
    done = subprocess.run(command, input=json.dumps(question), capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@contextlib.contextmanager
def files_limited_to(size):
    """The kernel refuses a longer file, at the same write and in the same libraries as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
