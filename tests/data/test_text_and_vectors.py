"""fastText's vectors and Europarl, from a mirror on loopback."""

import gzip
import io
import tarfile

import pytest

import pct_tf
from pct_tf.data import catalog
from pct_tf.word_vectors.vector_table import vector_files


def archive(language):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as tar:
        for code in (language, "en"):
            text = "".join(f"{code} sentence {number}\n" for number in range(5000)).encode()
            member = tarfile.TarInfo(f"europarl-v7.{language}-en.{code}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text))
    return content.getvalue()


def test_europarl_becomes_a_text_file_for_each_language_after_a_broken_connection(server, tmp_path):
    server.files = {f"europarl/{code}-en.tgz": archive(code) for code in catalog.EUROPARL_LANGUAGES[1:]}
    server.cuts = [1000]
    paths = pct_tf.fetch("europarl", tmp_path)
    assert [gzip.decompress(path.read_bytes())[:3] for path in paths] == [
        f"{code} ".encode() for code in catalog.EUROPARL_LANGUAGES
    ]
    server.requests.clear()
    assert pct_tf.fetch("europarl", tmp_path) == paths and not server.requests


@pytest.mark.parametrize(
    "content", [archive("fr")[:-2000], b"no archive", gzip.compress(bytes(1024))], ids=["cut", "other", "empty"]
)
def test_a_damaged_archive_is_named_and_leaves_no_text(server, tmp_path, content):
    server.files = {"europarl/fr-en.tgz": content}
    with pytest.raises(pct_tf.InputError, match=r"fr-en\.tgz is damaged"):
        pct_tf.fetch("europarl", tmp_path)
    assert not list(tmp_path.glob("text/*"))


def test_fasttexts_vectors_resume_and_arrive_under_names_that_training_reads(server, tmp_path):
    content = b"20000 2\n" + b"".join(b"word%d 0.5 0.25\n" % number for number in range(20_000))
    server.files = {f"fasttext/wiki.{code}.align.vec": content for code in ("en", *catalog.MUSE_LANGUAGES)}
    server.cuts = [2**17]
    assert [path.read_bytes() for path in pct_tf.fetch("fasttext", tmp_path)] == [content] * 7
    assert server.requests[1] == ("fasttext/wiki.en.align.vec", f"bytes={2**17}-")
    assert set(vector_files(tmp_path / "fasttext", "en")) == {"en", *catalog.MUSE_LANGUAGES}
