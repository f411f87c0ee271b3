import hashlib
import io
import tarfile
import zipfile
from dataclasses import replace

import pytest

from pct_tf.data import catalog
from pct_tf.data.benchmarks import load_split
from pct_tf.data.fetching import dictionary_path, fetch
from pct_tf.errors import InputError
from tests.loopback import TOKEN, mock_hub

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
    snli.cuts, snli.ranges = [2**17, 2**17], ranges
    assert fetch("snli", tmp_path)[0].read_bytes() == BODY
    assert snli.requests[1] == (NAME, f"bytes={2**17}-")


def test_after_three_cuts_the_next_command_resumes(snli, tmp_path):
    snli.cuts = [2**17] * 3
    with pytest.raises(InputError, match="again to resume"):
        fetch("snli", tmp_path)
    assert not (tmp_path / NAME).exists()
    assert fetch("snli", tmp_path)[0].read_bytes() == BODY
    assert snli.requests[3:] == [(NAME, f"bytes={3 * 2**17}-")]


def test_a_busy_server_is_asked_again(snli, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    snli.busy = [429] * 6
    with pytest.raises(InputError, match="answered 429"):
        fetch("snli", tmp_path)
    snli.busy = [429, 503]
    assert fetch("snli", tmp_path)[0].read_bytes() == BODY
    assert "busy (503)" in caplog.text


@pytest.mark.parametrize("left_over", [b"junk", BODY + b"junk"], ids=["short", "long"])
def test_a_spoiled_partial_file_is_not_kept(left_over, snli, write, tmp_path):
    write(left_over, f".{NAME}.part")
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


@pytest.fixture
def hub(write_hub, monkeypatch, tmp_path):
    """A data folder with PAWS-X's English test pairs, and a hub with the German ones."""
    write_hub("en", folder="paws-x")
    path = write_hub("de", folder="paws-x")
    with mock_hub(monkeypatch, tmp_path / "cache") as state:
        state.files[f"de/{path.name}"] = path.read_bytes()
        path.unlink()
        yield state


def test_only_what_is_missing_is_fetched_and_the_token_goes_to_the_hub_alone(hub, pawsx, tmp_path, monkeypatch):
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    hub.refusals = [(429, {"Retry-After": 7}), (503, {})]
    assert load_split(pawsx, tmp_path, "test", ["en", "de"]).rows == {"en": 30, "de": 30}
    assert waits[0] == 7
    assert (hub.hub_tokens, hub.storage_tokens) == ([f"Bearer {TOKEN}"] * 3, [None])


def test_the_hash_that_the_hub_states_is_checked(hub, pawsx, tmp_path):
    hub.stated_hash = "0" * 64
    with pytest.raises(InputError, match="SHA-256"):
        load_split(pawsx, tmp_path, "test", ["de"])
    hub.stated_hash = None
    assert load_split(pawsx, tmp_path, "test", ["de"]).rows == {"de": 30}
    with pytest.raises(InputError, match="answered 404"):
        load_split(pawsx, tmp_path, "test", ["fr"])


@pytest.mark.parametrize("failure", ["hub", "xet"])
def test_if_the_hub_fails_pawsx_comes_from_its_official_archive(hub, pawsx, tmp_path, failure):
    hub.refusals, hub.xet_status = ([(403, {})] * 9, None) if failure == "hub" else ([], 403)
    with pytest.raises(InputError, match=r"403.*official archive failed too.*404"):
        load_split(pawsx, tmp_path, "test", ["de"])
    rows, packed = b"id\tsentence1\tsentence2\tlabel\n1\tEins.\tZwei.\t0\n2\tDrei.\tVier.\t1\n", io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        (member := tarfile.TarInfo("x-final/de/test_2k.tsv")).size = len(rows)
        archive.addfile(member, io.BytesIO(rows))
    hub.files["x-final.tar.gz"] = packed.getvalue()
    assert load_split(pawsx, tmp_path, "test", ["de"]).pairs["premise"].tolist() == ["Eins.", "Drei."]
    asked = len(hub.hub_tokens)
    assert tmp_path / "x-final.tar.gz" in fetch("pawsx", tmp_path) and len(hub.hub_tokens) == asked


def test_if_the_hub_fails_xnlis_training_pairs_come_from_their_archive(hub, xnli, tmp_path):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("XNLI-MT-1.0/multinli/multinli.train.en.tsv", "premise\thypo\tlabel\nOne.\tTwo.\tneutral\n")
    hub.files["XNLI-MT-1.0.zip"] = packed.getvalue()
    assert load_split(xnli, tmp_path, "train").pairs["hypothesis"].tolist() == ["Two."]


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
