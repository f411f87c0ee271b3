"""The REST routes, over real connections on loopback."""

import base64
import gzip
import json
import os
import queue
import shutil
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager

import httpx
import numpy as np
import psutil
import pytest
from google.protobuf import json_format
from prometheus_client.parser import text_string_to_metric_families
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from pct_tf.cli.main import main
from pct_tf.data import demo
from pct_tf.deploy.batcher import Batcher
from pct_tf.deploy.loaded import load_version
from tests import processes
from tests.deploy import cases
from tests.deploy.clients import GOOD, PAIR, PREDICT, fixed, serving, stand_in


@contextmanager
def sending(client, body, length):
    """A connection that has sent `body`, and declared `length` bytes."""
    with socket.create_connection((client.base_url.host, client.base_url.port), timeout=60) as connection:
        connection.sendall(f"POST {PREDICT} HTTP/1.1\r\nHost: x\r\nContent-Length: {length}\r\n\r\n{body}".encode())
        yield connection


@pytest.fixture(scope="module")
def client(model):
    with serving(fixed(model), max_body_bytes=300_000, max_rows=100) as client:
        yield client


@pytest.fixture
def held(model):
    """A server with room for two waiting pairs, whose model is busy with a request until it is released."""
    entered, release = threading.Event(), threading.Event()

    def predict(columns, step):
        entered.set()
        release.wait(60)
        return model.predict(columns)

    with (
        serving(fixed(stand_in(predict)), max_queue=2) as client,
        ThreadPoolExecutor(4) as pool,
    ):
        pool.submit(client.post, PREDICT, json=GOOD)
        assert entered.wait(60)
        yield client, pool, release
        release.set()


def test_both_forms_give_the_runs_answers(client, run):
    labels, probabilities = cases.expected(run, cases.ALL)
    outputs = client.post(PREDICT, json={"inputs": cases.columns(cases.ALL)}).json()["outputs"]
    assert outputs["label"] == labels
    np.testing.assert_allclose(outputs["probabilities"], probabilities, atol=1e-5)
    body = {"signature_name": "serving_default", "instances": cases.ALL.to_dict("records")}
    rows = client.post("/v1/models/pct/versions/3:predict", json=body).json()["predictions"]
    assert [row["label"] for row in rows] == labels
    np.testing.assert_allclose([row["probabilities"] for row in rows], probabilities, atol=1e-5)
    assert client.post(PREDICT, json={"instances": []}).json() == {
        "predictions": [],
        "labels": list(run.labels),
        "version": "3",
    }


def test_a_value_that_is_no_language_is_asked_in_the_source_template(client, run):
    rows = [{**PAIR, "language": value} for value in ("Deutsch", "unknown", "German")]
    answers = [each["probabilities"] for each in client.post(PREDICT, json={"instances": rows}).json()["predictions"]]
    expected = cases.expected(run, [{**PAIR, "language": code} for code in ("xx", "xx", "de")])[1]
    np.testing.assert_allclose(answers, expected, atol=1e-5)
    assert not np.allclose(answers[0], answers[2], atol=1e-5)


def test_base64_text_and_a_gzipped_body_give_the_same_answers(client):
    pair = {**PAIR, "premise": "Le café est fermé."}
    expected = client.post(PREDICT, json={"instances": [pair]}).json()
    encoded = {name: {"b64": base64.b64encode(text.encode()).decode()} for name, text in pair.items()}
    assert client.post(PREDICT, json={"instances": [encoded]}).json() == expected
    outputs = client.post(PREDICT, json={"inputs": {name: [each] for name, each in encoded.items()}}).json()["outputs"]
    assert outputs["probabilities"] == [expected["predictions"][0]["probabilities"]]
    packed = gzip.compress(json.dumps({"instances": [pair]}).encode())
    assert client.post(PREDICT, content=packed, headers={"Content-Encoding": "gzip"}).json() == expected


def test_concurrent_clients_get_their_own_answers(client, run):
    def ask(row):
        return client.post(PREDICT, json={"instances": [row]}).json()["predictions"][0]["probabilities"]

    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(ask, cases.ALL.to_dict("records")))
    np.testing.assert_allclose(answers, cases.expected(run, cases.ALL)[1], atol=1e-5)


def test_status_and_metadata(client, version):
    [status] = client.get("/v1/models/pct").json()["model_version_status"]
    assert (status["version"], status["state"]) == ("3", "AVAILABLE")
    metadata = client.get("/v1/models/pct/versions/3/metadata").json()["metadata"]
    signature = metadata["signature_def"]["signature_def"]["serving_default"]
    assert {name: each["dtype"] for name, each in signature["inputs"].items()} == dict.fromkeys(PAIR, "DT_STRING")
    shape = {"dim": [{"size": "-1", "name": ""}, {"size": "3", "name": ""}], "unknown_rank": False}
    assert signature["outputs"]["probabilities"]["tensor_shape"] == shape
    # TensorFlow Serving prints the stored message with protobuf's own printer.
    stored = SavedModel.FromString((version / "saved_model.pb").read_bytes()).meta_graphs[0].signature_def
    options = {"preserving_proto_field_name": True, "always_print_fields_with_no_presence": True}
    assert signature == json_format.MessageToDict(stored["serving_default"], **options)
    assert client.get("/v1/models/pct/versions/003").json()["model_version_status"] == [status]
    assert client.get("/v1/models/pct/versions/" + "3" * 5000).status_code == 404
    for path, code in (("/v1/models/other", 404), ("/v1/models/pct/versions/1", 404), (PREDICT, 405)):
        response = client.get(path)
        assert response.status_code == code and PREDICT in response.json()["error"]


def test_an_unknown_column_is_ignored(client):
    columns = {name: [text] for name, text in PAIR.items()}
    expected = client.post(PREDICT, json={"inputs": columns}).json()
    assert client.post(PREDICT, json={"inputs": {**columns, "id": 7}}).json() == expected and "outputs" in expected


def test_health_and_metrics(model):
    with serving(fixed(model)) as client:
        assert client.get("/health").json() == {"status": "ok", "version": "3"}
        [answer, _] = client.post(PREDICT, json={"instances": [PAIR, PAIR]}).json()["predictions"]
        client.post(PREDICT, content=b"{")
        families = text_string_to_metric_families(client.get("/metrics").text)
        assert "pct_version 3" in client.get("/monitoring/prometheus/metrics").text
    values = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert values["pct_requests_total", "200"] == values["pct_requests_total", "400"] == 1
    assert values["pct_answers_total", answer["label"]] == 2
    assert (values["pct_request_seconds_count",], values["pct_queue_pairs",]) == (1, 0)


BAD = {
    "not valid JSON": b'{"instances": [',
    "not valid UTF-8": b'{"instances": "\xff"}',
    "nested too deeply": b"[" * 200_000,
    "the body must be an object": [PAIR],
    "needs either": {**GOOD, "inputs": {}},
    "signature_name must be": {**GOOD, "signature_name": ["other"]},
    "instances must be a list": {"instances": PAIR},
    "instances[1] must be an object": {"instances": [PAIR, "text"]},
    "lacks the field 'hypothesis'": {"instances": [{"premise": "a", "language": ""}]},
    "Its fields: '\\ud800'": {"instances": [{"\ud800": ""}]},
    "instances[0].premise must be a string, and is a boolean": {"instances": [{**PAIR, "premise": True}]},
    "could each be the premise": {"instances": [{"context": "a", "document": "b", "claim": "c"}]},
    "a record with the keys 'url'": {"instances": [{"contexts": [{"url": "a"}], "claim": "c"}]},
    "half of a surrogate pair": {"instances": [{**PAIR, "premise": "\ud800"}]},
    "b64 is not base64 of UTF-8": {"instances": [{**PAIR, "premise": {"b64": "/w=="}}]},
    "cut gzip": gzip.compress(b"{}")[:-4],
    "inputs.premise must be a list": {"inputs": PAIR},
    "inputs.language[0] must be a string": {"inputs": {"premise": ["a"], "hypothesis": ["b"], "language": [[]]}},
    "premise has 2, hypothesis has 1": {"inputs": {"premise": ["a", "b"], "hypothesis": ["c"], "language": [""]}},
}
TOO_LARGE = {"limit is 100": {"instances": [PAIR] * 101}, "limit of 300,000 bytes": b" " * 300_001}
TOO_LARGE["unpacks to more than the limit"] = gzip.compress(b" " * 300_001)


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("cause", [*BAD, *TOO_LARGE])
def test_a_bad_request_gets_its_cause_and_the_next_is_served(client, cause, chunked):
    body = (BAD | TOO_LARGE)[cause]
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    response = client.post(PREDICT, content=iter([body]) if chunked else body)
    assert response.status_code == (400 if cause in BAD else 413)
    assert cause in response.json()["error"]
    assert client.post(PREDICT, json=GOOD).status_code == 200


def test_a_body_that_never_comes_is_given_up(client, monkeypatch):
    monkeypatch.setattr("pct_tf.deploy.routes._BODY_SECONDS", 0.01)
    with sending(client, "{", 10) as connection:
        assert connection.recv(12) == b"HTTP/1.1 408"


@pytest.mark.parametrize("sent", [b"", b"POST / HTTP/1.1\r\nHost", b"GET /health HTTP/1.1\r\nHost: x\r\n\r\nGET /hea"])
def test_headers_that_never_end_are_given_up(client, monkeypatch, sent):
    monkeypatch.setattr("pct_tf.deploy.connection.HEADER_SECONDS", 0.5)
    with socket.create_connection((client.base_url.host, client.base_url.port), timeout=60) as connection:
        connection.sendall(sent)
        # Reading ends only when the server closes.
        assert (b"200 OK" in connection.makefile("rb").read()) == (b"health" in sent)


def test_the_limit_on_headers_spares_a_request_that_takes_long(monkeypatch, model):
    monkeypatch.setattr("pct_tf.deploy.connection.HEADER_SECONDS", 0.5)
    with serving(fixed(stand_in(lambda columns, step: time.sleep(1) or model.predict(columns)))) as client:
        assert client.post(PREDICT, json=GOOD).status_code == 200


def test_overload_is_refused_while_the_model_is_busy(held):
    client, pool, release = held
    responses = as_completed([pool.submit(client.post, PREDICT, json=GOOD) for _ in range(3)])
    refusal = next(responses).result()
    assert (refusal.status_code, refusal.headers["retry-after"]) == (503, "1")
    assert client.get("/v1/models/pct").status_code == 200
    release.set()
    assert [response.result().status_code for response in responses] == [200, 200]


def test_a_client_that_leaves_gives_up_its_place(held, monkeypatch):
    answers, submit, ended = queue.Queue(), Batcher.submit, threading.Event()

    def watched(batcher, *job):
        answer = submit(batcher, *job)
        answer.add_done_callback(lambda _: ended.set())
        answers.put(answer)
        return answer

    monkeypatch.setattr(Batcher, "submit", watched)
    with sending(held[0], json.dumps(GOOD), len(json.dumps(GOOD))):
        answer = answers.get(timeout=60)
    assert ended.wait(30) and answer.cancelled()


def test_a_failure_of_the_model_is_a_json_error_and_health_follows_it(model):
    working = []
    with serving(fixed(stand_in(lambda columns, step: working[0].predict(columns)))) as client:
        response = client.post(PREDICT, json=GOOD)
        assert response.status_code == 500 and "the model failed" in response.json()["error"]
        assert (client.get("/health").status_code, client.get("/health").json()["status"]) == (503, "failing")
        working.append(model)
        assert client.get("/health").status_code == 200


def test_it_takes_the_rows_that_predict_takes_and_gives_their_ids(client, run):
    rows = [
        {"id": 7, "contexts": ["The dog runs.", {"text": "The man sings."}], "claim": "The dog never runs.", "x": {}},
        {"id": "b", "document": "The dog runs.", "question": "Does it?", "answer": 1820, "context": None},
        {"Sentence 1": "The dog runs.", "sentence2": "The dog waits.", "lang": "German"},
        {"premise": None, "hypothesis": "The dog waits."},
    ]
    body = client.post(PREDICT, json={"instances": rows}).json()
    assert (body["labels"], body["version"]) == (list(run.labels), "3")
    assert [each["id"] for each in body["predictions"]] == [7, "b", None, None]
    expected = [cases.expected(run, [row])[1][0] for row in rows]
    np.testing.assert_allclose([each["probabilities"] for each in body["predictions"]], expected, atol=1e-5)


def test_work_is_bounded_and_a_heavy_request_neither_holds_light_ones_nor_outlives_its_client(model):
    entered, stopped = threading.Event(), threading.Event()

    def predict(columns, step):
        try:
            while len(columns["premise"][0]) > 1000:
                entered.set()
                step()
        except Exception:
            stopped.set()
            raise
        return model.predict(columns)

    heavy = [{**PAIR, "premise": f"{number}. " + "Some scrap. " * 38_000} for number in range(16)]
    with serving(fixed(stand_in(predict, searches=True)), max_queue=16) as client:
        refusal = client.post(PREDICT, json={"instances": heavy})
        assert refusal.status_code == 413 and "--max-work" in refusal.json()["error"] and not entered.is_set()
        body = json.dumps({"instances": heavy[:2]})
        with sending(client, body, len(body)):
            assert entered.wait(60)
            assert client.post(PREDICT, json=GOOD).status_code == 200 and not stopped.is_set()
        assert stopped.wait(60) and client.get("/health").status_code == 200


def test_a_large_request_is_computed_in_pieces_and_answered_in_order():
    calls = []

    def predict(columns, step):
        calls.append(set(columns["premise"]))
        return {"label": columns["hypothesis"]}

    rows = [{"premise": f"{number % 5} " * 20_000, "hypothesis": str(number)} for number in range(20)]
    with serving(fixed(stand_in(predict, searches=True))) as client:
        answers = client.post(PREDICT, json={"instances": rows}).json()["predictions"]
    assert [each["label"] for each in answers] == [str(number) for number in range(20)]
    assert list(map(len, calls)) == [1] * 5


def test_a_served_litert_model_outlives_a_change_to_its_files(litert, tmp_path):
    copy = shutil.copytree(litert, tmp_path / "1")
    served, columns = load_version(copy, serves=True), cases.columns(cases.ORDINARY)
    before = served.predict(columns)
    for name in ("words.bin", "model.tflite"):
        (copy / name).write_bytes(b"\0" * 100)
    assert served.predict(columns) == before


def test_the_commands_mistakes(version, tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("TF_ENABLE_ONEDNN_OPTS", raising=False)
    (tmp_path / "foreign").mkdir()
    (tmp_path / "foreign/saved_model.pb").touch()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for words, cause in (
            ([tmp_path], "holds no SavedModel"),
            ([tmp_path / "foreign", "--port", 0], "`pct export` did not write it"),
            ([version, "--port", taken.getsockname()[1]], "cannot listen"),
            ([version, "--port", 70000], "0 to 65535"),
            ([version, "--max-rows", 0], "--max-rows must be 1 or more"),
            ([version, "--poll-seconds", -1], "must be 0 or more"),
            ([version, "--threads", 0], "--threads must be from 1"),
            ([version, "--name", "a/b"], "cannot name a model"),
        ):
            assert main(["serve", *map(str, words)]) == 2
            assert cause in capsys.readouterr().err
    assert "TF_ENABLE_ONEDNN_OPTS" not in os.environ


@pytest.mark.slow
def test_the_command_listens_on_loopback_until_it_is_interrupted(version):
    # A shell's background job ignores SIGINT, and so would this child of it.
    as_in_a_terminal = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    process = processes.start("serve", version.parent, "--port", 0, before=as_in_a_terminal)
    try:
        url = process.stdout.readline().strip()
        response = httpx.post(f"{url}:predict", json=GOOD, trust_env=False, timeout=60)
        assert len(response.json()["predictions"]) == 1
        assert {each.laddr.ip for each in psutil.Process(process.pid).net_connections()} == {"127.0.0.1"}
    finally:
        process.send_signal(signal.SIGINT)
        done = processes.finish(process)
    assert (done.returncode, done.stderr) == (130, "interrupted\n")


@pytest.mark.slow
def test_the_benchmarks_run_with_no_failed_request(run, tiny_data, tmp_path):
    from experiments.benchmarks import serving as benchmarks

    assert benchmarks.measure(run.path, tiny_data, tmp_path, rounds=1)["server_failed_requests"] == 0
    figures = benchmarks.measure_tiny(run.path, tmp_path, requests=200)
    assert figures["failed_requests"] == figures["overload_failed"] == 0


@pytest.mark.slow
def test_the_benchmarks_can_measure_a_command():
    from experiments.benchmarks.turns import run_pct

    cost = run_pct("data", "check", "--task", "xnli", demo.TRAIN)
    assert cost["peak_gb"] > 0 and cost["seconds"] >= cost["first_line_seconds"]


def test_a_client_that_never_reads_does_not_keep_the_server_from_stopping(monkeypatch):
    monkeypatch.setattr("pct_tf.deploy.connection.HEADER_SECONDS", 0.5)
    answered = threading.Event()

    def predict(columns, step):
        answered.set()
        return {"label": ["a"], "probabilities": ["x" * 50_000_000]}

    def ask_and_stop():
        with serving(fixed(stand_in(predict))) as client:
            stack.enter_context(sending(client, json.dumps(GOOD), len(json.dumps(GOOD))))
            assert answered.wait(60)

    with ThreadPoolExecutor(1) as pool, ExitStack() as stack:
        pool.submit(ask_and_stop).result(timeout=60)
