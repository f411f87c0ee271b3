import hashlib
from dataclasses import replace

import pytest

from pct_tf.corpus import catalog, dictionary_path, fetch, load_split
from pct_tf.errors import InputError

BODY = bytes(range(256)) * 2048
NAME = "snli_1.0.zip"


@pytest.fixture
def snli(server, monkeypatch):
    server.files[NAME] = BODY
    monkeypatch.setattr(catalog, "SNLI", replace(catalog.SNLI, sha256=hashlib.sha256(BODY).hexdigest()))
    return server


def test_a_file_is_fetched_once(snli, tmp_path):
    assert fetch("snli", tmp_path) == fetch("snli", tmp_path) == [tmp_path / NAME]
    assert (tmp_path / NAME).read_bytes() == BODY
    assert snli.requests == [(NAME, None)]


@pytest.mark.parametrize("ranges", [True, False])
def test_an_interrupted_download_resumes(ranges, snli, tmp_path):
    snli.cuts, snli.ranges = [2**16] * 3, ranges
    with pytest.raises(InputError, match="again to resume"):
        fetch("snli", tmp_path)
    assert not (tmp_path / NAME).exists()
    fetch("snli", tmp_path)
    assert (tmp_path / NAME).read_bytes() == BODY
    assert snli.requests[-1] == (NAME, f"bytes={2**16 * (3 if ranges else 1)}-")


@pytest.mark.parametrize("left", [b"junk", BODY + b"junk"], ids=["short", "long"])
def test_a_spoiled_partial_file_is_replaced(left, snli, write, tmp_path):
    write(left, f".{NAME}.part")
    assert fetch("snli", tmp_path)[0].read_bytes() == BODY


def test_a_wrong_hash_is_never_kept_and_a_users_file_never_overwritten(snli, write, tmp_path):
    snli.files[NAME] = b"other"
    with pytest.raises(InputError, match="SHA-256"):
        fetch("snli", tmp_path)
    assert not (tmp_path / NAME).exists()
    path = write("mine", NAME)
    with pytest.raises(InputError, match="not the published file"):
        fetch("snli", tmp_path)
    assert path.read_text() == "mine"


def test_only_what_is_missing_is_fetched_and_the_hash_of_the_hub_is_checked(server, write_hub, pawsx, tmp_path):
    write_hub("en", folder="paws-x")
    path, name = write_hub("de", folder="paws-x"), "paws-x/de/test-00000-of-00001.parquet"
    server.files[name] = path.read_bytes()
    path.unlink()
    server.headers["X-Linked-ETag"] = f'"{"0" * 64}"'
    with pytest.raises(InputError, match="SHA-256"):
        load_split(pawsx, tmp_path, "test", ["en", "de"])
    server.headers["X-Linked-ETag"] = f'"{hashlib.sha256(server.files[name]).hexdigest()}"'
    assert load_split(pawsx, tmp_path, "test", ["en", "de"]).rows == {"en": 30, "de": 30}
    assert {request[0] for request in server.requests} == {name}


def test_dictionaries(server, tmp_path):
    server.files["muse/en-fr.5000-6500.txt"] = b"cat chat\n"
    assert dictionary_path(tmp_path, "EN", "fr", "test").read_text() == "cat chat\n"
    with pytest.raises(InputError, match=r"answered 404.*en-fr\.0-5000\.txt yourself"):
        dictionary_path(tmp_path, "en", "fr", "train")
    server.files["muse/en-fr.0-5000.txt"], server.headers["Content-Type"] = b"<html>", "text/html"
    with pytest.raises(InputError, match="web page"):
        dictionary_path(tmp_path, "en", "fr", "train")


def test_an_unknown_name(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'pawsx'"):
        fetch("paws-x", tmp_path)
