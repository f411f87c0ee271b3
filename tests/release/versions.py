"""The released and the present version, each at work in a process of its own."""

import json
import shlex
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

# The commits of the three releases.
RELEASE, SECOND_RELEASE, THIRD_RELEASE = "c26f20b", "3c7ab50", "539aae9"


class Version:
    def __init__(self, checkout, environment):
        self.checkout = checkout
        self._environment = {**environment, "PYTHONPATH": str(checkout)}
        self._worker = self._start(Path(__file__).with_name("worker.py"), checkout, folder=checkout)

    def run(self, folder, line):
        """Run a command line in `folder`. It must succeed; give what it printed."""
        reply = self._ask(folder, "command", words=shlex.split(line, comments=True))
        assert reply["value"] == 0, f"{line}\n{reply['stderr']}"
        return reply["stdout"]

    def python(self, folder, code, **names):
        """Run a program in `folder`, and give what it leaves in `answer`."""
        return self._ask(folder, "python", code=code, names=names)["value"]

    @contextmanager
    def serving(self, folder, line):
        """Run a `pct serve` command on a free port, and give the model's address."""
        with self._start("-m", "pct_tf", *shlex.split(line)[1:], "--port", "0", folder=folder) as server:
            try:
                address = server.stdout.readline().strip()
                assert address.startswith("http://127.0.0.1:"), f"{line} printed {address!r}"
                yield address
            finally:
                server.kill()

    def close(self):
        with self._worker:
            self._worker.kill()

    def _start(self, *words, folder):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return subprocess.Popen([sys.executable, *words], **pipes, text=True, env=self._environment, cwd=folder)

    def _ask(self, folder, action, names=(), **arguments):
        request = {"folder": str(folder), "action": action, "arguments": {**arguments, **dict(names)}}
        print(json.dumps(request), file=self._worker.stdin, flush=True)
        line = self._worker.stdout.readline()
        assert line, f"the process ended with status {self._worker.wait()}"
        reply = json.loads(line)
        assert "traceback" not in reply, reply["stderr"] + reply["traceback"]
        return reply
