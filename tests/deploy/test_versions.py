"""The server takes up new versions while it runs."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pct_tf.deploy.loaded import load_version
from pct_tf.deploy.versions import Versions
from tests.deploy.clients import GOOD, PREDICT, serving


def test_no_request_fails_while_versions_come_and_go(version, litert, tmp_path):
    shutil.copytree(version, tmp_path / "1")
    versions, responses, done = Versions(tmp_path, load_version, 0.02), [], []

    def ask():
        while not done:
            responses.append(client.post(PREDICT, json=GOOD))

    def wait_for(number):
        deadline = time.monotonic() + 120
        while client.get("/health").json()["version"] != number:
            assert time.monotonic() < deadline
            time.sleep(0.02)
        [answer] = client.post(f"/v1/models/pct/versions/{number}:predict", json=GOOD).json()["predictions"]
        return answer["probabilities"]

    with serving(versions) as client, ThreadPoolExecutor(3) as pool:
        askers = [pool.submit(ask) for _ in range(3)]
        try:
            first = pytest.approx(wait_for("1"), abs=2e-6)
            shutil.copytree(litert, tmp_path / "2")
            assert wait_for("2") != first
            assert client.get("/v1/models/pct/versions/1").status_code == 404
            shutil.rmtree(tmp_path / "2")
            assert wait_for("1") == first
        finally:
            done.append(True)
        for asker in askers:
            asker.result()
    assert {response.status_code for response in responses} == {200}


def test_a_version_that_will_not_load_is_tried_again_only_when_it_changes(version, litert, tmp_path, caplog):
    shutil.copytree(litert, tmp_path / "1")
    versions = Versions(tmp_path, load_version, 0)
    for number, source, name in ((2, litert, "model.tflite"), (3, version, "variables/variables.data-00000-of-00001")):
        file = shutil.copytree(source, tmp_path / str(number)) / name
        file.write_bytes(file.read_bytes()[:1000])
    versions.refresh()
    versions.refresh()
    assert caplog.text.count("version 1 is still served") == 2
    with serving(versions) as client:
        states = client.get("/v1/models/pct").json()["model_version_status"]
        assert {each["version"]: each["state"] for each in states} == {"1": "AVAILABLE", "2": "END", "3": "END"}
        assert client.post(PREDICT, json=GOOD).status_code == 200
    shutil.copy(litert / "model.tflite", tmp_path / "2")
    versions.refresh()
    assert (versions.current.number, list(versions.failed)) == (2, [3])


def test_an_emptied_folder_keeps_its_model_until_another_comes(version, litert, tmp_path):
    folder = tmp_path / "export"
    shutil.copytree(version, folder / "1")
    versions = Versions(folder, load_version, 0)
    shutil.rmtree(folder)
    versions.refresh()
    assert versions.current.model.manifest["kind"] == "SavedModel"
    shutil.copytree(litert, folder / "1")
    versions.refresh()
    assert versions.current.model.manifest["kind"] == "LiteRT int8"


def test_a_version_that_is_replaced_between_two_looks_is_loaded_and_dead_links_do_no_harm(version, litert, tmp_path):
    shutil.copytree(litert, tmp_path / "1")
    versions = Versions(shutil.copytree(litert, tmp_path / "2").parent, load_version, 0)
    served = versions.current
    versions.refresh()
    (tmp_path / "2/model.tflite").write_bytes(b"half copied")
    versions.refresh()
    assert versions.current is served

    shutil.rmtree(tmp_path / "2")
    for link in (shutil.copytree(version, tmp_path / "2") / "notes", tmp_path / "3"):
        link.symlink_to("nowhere")
    versions.refresh()
    assert (versions.current.number, versions.current.model.manifest["kind"]) == (2, "SavedModel")
