"""Contestants that stay loaded in processes of their own, and work when it is their turn. Peers import this too."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pct_tf.training.runtime import peak_memory_gb

CHECKOUT = Path(__file__).resolve().parents[2]
Ask = Callable[..., dict[str, Any]]
# The allocator setting that pct_tf gives itself. It speeds up every contestant, so every one gets it.
_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40), "MALLOC_ARENA_MAX": "1"}


def serve(actions: dict[str, Callable[..., dict[str, Any]]]) -> None:
    """The contestant's side: for each line of input, time one action, and answer with a line."""
    for line in sys.stdin:
        name, arguments = json.loads(line)
        start = time.perf_counter()
        answer = actions[name](**arguments)
        print(
            "answer",
            json.dumps({"seconds": time.perf_counter() - start, "peak_gb": peak_memory_gb(), **answer}),
            flush=True,
        )


@contextmanager
def contestant(python: str | Path, module: str, *arguments: object, peer: bool = False) -> Iterator[Ask]:
    command = [str(python), "-m", f"experiments.benchmarks.{module}", *map(str, arguments)]
    environment = {**os.environ, **(_ALLOCATOR if peer else {})}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=CHECKOUT, env=environment) as process:

        def ask(action: str, **options: Any) -> dict[str, Any]:
            assert process.stdin is not None and process.stdout is not None
            print(json.dumps([action, options]), file=process.stdin, flush=True)
            for line in process.stdout:
                if line.startswith("answer "):
                    return json.loads(line.removeprefix("answer "))
            raise RuntimeError(f"{' '.join(command)} ended with status {process.wait()}")

        yield ask


def median(answers: Sequence[dict[str, Any]], per: str) -> float:
    """Seconds for each of the answers' `per`."""
    return statistics.median(answer["seconds"] / answer[per] for answer in answers)


def run_pct(*words: object) -> dict[str, float]:
    """Run a command: its seconds, the seconds to its first line of output, and its peak memory."""
    code = (
        "import sys; from pct_tf.cli.main import main; from pct_tf.training.runtime import peak_memory_gb; "
        "status = main(); print(peak_memory_gb()); sys.exit(status)"
    )
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-c", code, *map(str, words)], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        last = process.stdout.readline()
        first = time.perf_counter() - start
        for line in process.stdout:
            last = line
    if process.returncode:
        raise RuntimeError(f"pct {words[0]} ended with status {process.returncode}")
    return {"seconds": time.perf_counter() - start, "first_line_seconds": first, "peak_gb": float(last)}
