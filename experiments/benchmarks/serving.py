"""The SavedModel beside `pct evaluate`, and `pct serve` under load on loopback."""

import http.client
import json
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import psutil

import pct_tf
from pct_tf.data.benchmarks import load_split
from pct_tf.deploy.limits import Limits
from pct_tf.deploy.loaded import LoadedModel
from pct_tf.deploy.signature_names import INPUTS
from pct_tf.tasks.task_file import load_task
from pct_tf.training.classifier import label_logits

_BATCH, _CLIENTS = 64, 16


def measure(run: Path, data_dir: Path, scratch: Path, rounds: int = 2) -> dict[str, float]:
    """On XNLI dev pairs of all languages and lengths. The three ways take turns, so that drift hits them alike."""
    table = load_split(load_task("xnli"), data_dir, "dev").pairs
    pairs = table.sample(2 * _BATCH, random_state=0).reset_index(drop=True)
    batches = [as_columns(pairs[start : start + _BATCH]) for start in range(0, len(pairs), _BATCH)]
    singles = [as_columns(pairs[row : row + 1]) for row in range(len(pairs))]
    trained = pct_tf.load(run, strategy="cpu")
    version = trained.export(scratch / "export")
    model, statuses = LoadedModel(version), list[int]()
    with started_server(version) as (url, _):
        ways: dict[str, Callable[[], object]] = {
            "evaluate": lambda: trained._trained.compute(label_logits, pairs),
            "saved_model": lambda: [model.predict(batch) for batch in batches],
            "server": lambda: statuses.extend(status for status, _ in send(url, singles, _CLIENTS)),
        }
        # `evaluate` compiles for each shape that it meets, and the SavedModel only once.
        ways["evaluate"]()
        model.predict(singles[0])
        turns = pd.DataFrame([{name: _seconds(way) for name, way in ways.items()} for _ in range(rounds)])
    rates = len(pairs) / turns.median()
    latencies = [_seconds(model.predict, single) for single in singles[:100]]
    return {
        **{f"{name}_pairs_a_second": rate for name, rate in rates.items()},
        "saved_model_share_of_evaluate": rates["saved_model"] / rates["evaluate"],
        "server_share_of_saved_model": rates["server"] / rates["saved_model"],
        "server_failed_requests": sum(status != 200 for status in statuses),
        **_percentiles("one_pair", latencies),
    }


def measure_tiny(run: Path, scratch: Path, requests: int = 10_000) -> dict[str, float]:
    """With a tiny model, the server's own cost: its rate, its memory, and how soon it refuses an overload."""
    premises = [f"The man sings{' and waits' * (number % 8)} at {number}." for number in range(Limits().rows)]
    pairs = pd.DataFrame({"premise": premises, "hypothesis": "The man never sings.", "language": "en"})
    singles = [as_columns(pairs[row : row + 1]) for row in range(len(pairs))]
    stream = [singles[number % len(singles)] for number in range(requests)]
    with started_server(pct_tf.load(run, strategy="cpu").export(scratch / "export")) as (url, process):
        send(url, stream[: requests // 10], _CLIENTS)
        before, start = process.memory_info().rss, time.perf_counter()
        answers = send(url, stream, _CLIENTS)
        seconds, after = time.perf_counter() - start, process.memory_info().rss
        flood = send(url, [as_columns(pairs)] * 20 * _CLIENTS, _CLIENTS)
        answers += send(url, singles[:1], 1)
    refusals = [waited for status, waited in flood if status == 503]
    return {
        "requests_a_second": requests / seconds,
        "failed_requests": sum(status != 200 for status, _ in answers),
        "memory_before_mb": before / 1e6,
        "memory_after_mb": after / 1e6,
        "overload_served": sum(status == 200 for status, _ in flood),
        "overload_refused": len(refusals),
        "overload_failed": sum(status not in (200, 503) for status, _ in flood),
        **(_percentiles("refusal", refusals) if refusals else {}),
    }


def under_heavy_requests(export: Path, data_dir: Path, requests: int = 150) -> dict[str, float]:
    """Time one-pair requests on an idle server, and while two clients send the heaviest requests that it takes."""
    table = load_split(load_task("xnli"), data_dir, "test", ["en", "ru"]).pairs
    singles = [as_columns(table[row : row + 1]) for row in range(requests)]
    russian = " ".join(table[table["language"] == "ru"]["premise"].unique())
    documents = [
        f"{number}. {text}"[:490_000] for number, text in enumerate([russian * 3, "Да, и еще да.\n" * 38_000] * 2)
    ]
    heavy = {"premise": documents, "hypothesis": ["The shop closes at noon. It sells maps."] * 4, "language": [""] * 4}

    def latencies(url: str) -> list[float]:
        answers = []
        for single in singles:
            time.sleep(0.05)  # so that they arrive at any moment of the heavy work
            answers += send(url, [single], 1)
        return [seconds if status == 200 else math.inf for status, seconds in answers]

    with started_server(export) as (url, process):
        idle, address = latencies(url), urlsplit(url)
        figures = {"idle_gb": process.memory_info().rss / 1e9}
        with ExitStack() as clients:
            for _ in range(2):
                connection = clients.enter_context(closing(http.client.HTTPConnection(address.netloc)))
                connection.request(
                    "POST", f"{address.path}:predict", json.dumps({"inputs": heavy}, ensure_ascii=False).encode()
                )
            loaded, figures["cores_under_load"] = latencies(url), process.cpu_percent(2) / 100
        time.sleep(2)
        figures["cores_after_the_clients_left"] = process.cpu_percent(1) / 100
    figures |= {"idle_median_ms": 1e3 * statistics.median(idle), "loaded_median_ms": 1e3 * statistics.median(loaded)}
    return figures | {"loaded_95th_percentile_ms": 1e3 * float(np.percentile(loaded, 95))}


def as_columns(pairs: pd.DataFrame) -> dict[str, list[str]]:
    return {name: pairs[name].tolist() for name in INPUTS}


def _seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def _percentiles(name: str, seconds: Sequence[float]) -> dict[str, float]:
    return {
        f"{name}_median_ms": 1e3 * statistics.median(seconds),
        f"{name}_99th_percentile_ms": 1e3 * float(np.percentile(seconds, 99)),
    }


@contextmanager
def started_server(folder: Path) -> Iterator[tuple[str, psutil.Process]]:
    command = [sys.executable, "-m", "pct_tf", "serve", str(folder), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            if not (url := process.stdout.readline().strip()):
                raise RuntimeError(f"pct serve ended with status {process.wait()}")
            yield url, psutil.Process(process.pid)
        finally:
            process.terminate()


def send(url: str, requests: Sequence[dict[str, list[str]]], clients: int) -> list[tuple[int, float]]:
    """Each client sends its share, one request after another. Gives each one's status, 0 for none, and seconds."""
    address, bodies = urlsplit(url), [json.dumps({"inputs": columns}).encode() for columns in requests]

    def client(number: int) -> list[tuple[int, float]]:
        answers = []
        with closing(http.client.HTTPConnection(address.netloc, timeout=120)) as connection:
            for body in bodies[number::clients]:
                start = time.perf_counter()
                try:
                    connection.request("POST", f"{address.path}:predict", body)
                    response = connection.getresponse()
                    response.read()
                    status = response.status
                except (OSError, http.client.HTTPException):
                    connection.close()
                    status = 0
                answers.append((status, time.perf_counter() - start))
        return answers

    with ThreadPoolExecutor(clients) as pool:
        return [answer for answers in pool.map(client, range(clients)) for answer in answers]
