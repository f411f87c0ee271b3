"""A native library that fails can end the process at once, with no exception. A second process then prints why."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

# Its standard input ends when the process that started it dies.
_WATCHER = """
import os, sys
sys.stdin.read()
with open(int(sys.argv[1]), "rb") as held:
    held.seek(0)
    sys.stderr.buffer.write(held.read() + os.fsencode(sys.argv[2]) + b"\\n")
"""


@contextmanager
def explaining_abort(message: str, hold_stderr: bool = False) -> Iterator[None]:
    """If this process dies within the block, a second one prints `message`.

    With `hold_stderr`, what the block writes there is shown only if it raises or dies.
    """
    sys.stderr.flush()
    with tempfile.TemporaryFile() as held:
        command = [sys.executable, "-I", "-S", "-c", _WATCHER, str(held.fileno()), message]
        # In a process group of its own, which Ctrl-C does not reach.
        with subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[held.fileno()], process_group=0) as watcher:
            original = os.dup(2)
            try:
                if hold_stderr:
                    os.dup2(held.fileno(), 2)
                yield
            except BaseException:
                held.seek(0)
                os.write(original, held.read())
                raise
            finally:
                watcher.kill()
                sys.stderr.flush()
                os.dup2(original, 2)
                os.close(original)
