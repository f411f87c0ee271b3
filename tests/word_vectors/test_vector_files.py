import gzip
import io
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest

from pct_tf.errors import InputError
from pct_tf.word_vectors.dictionary import Dictionary, read_dictionary
from pct_tf.word_vectors.vector_files import read_vectors, write_vectors
from pct_tf.word_vectors.vectors import WordVectors, unit_length

CLEAN = "3 2\nthe 3 4 \nήταν 0 -2 \n# 1e-3 0 \n"


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def saved(tmp_path, content, name="words.vec"):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(CLEAN, id="as fastText writes it"),
        pytest.param(CLEAN[4:], id="no count line"),
        pytest.param(CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), id="saved on Windows"),
        pytest.param(CLEAN.encode("utf-16"), id="UTF-16"),
        pytest.param(CLEAN.replace(" ", "\t"), id="tabs"),
        pytest.param(CLEAN.replace(" ", "  ").replace("\n", "\n\n"), id="stray spaces and empty lines"),
        pytest.param(CLEAN.rstrip(), id="no last line end"),
        pytest.param(gzip.compress(CLEAN.encode()), id="gzip under a plain name"),
        pytest.param(zipped({"wiki.vec": CLEAN, "wiki.bin": "", "__MACOSX/._wiki.vec": ""}), id="zip"),
    ],
)
def test_ordinary_files_give_the_same_unit_vectors(tmp_path, content):
    vectors = read_vectors(saved(tmp_path, content))
    assert vectors.words == ["the", "ήταν", "#"]
    np.testing.assert_allclose(vectors.matrix, [[0.6, 0.8], [0, -1], [1, 0]])


def test_a_word_may_hold_or_be_an_unusual_space(tmp_path):
    words = ["10\u00a0km", "\u00a0", "a\u2028b", "\x85"]
    assert read_vectors(saved(tmp_path, "".join(f"{word} 1 0\n" for word in words))).words == words


def test_the_first_of_a_repeated_word_is_kept(tmp_path, caplog):
    vectors = read_vectors(saved(tmp_path, "3 2\na 1 0\na 0 1\nb 0 1\n"))
    assert vectors.words == ["a", "b"]
    assert vectors.matrix.tolist() == [[1, 0], [0, 1]]
    assert "1 lines repeat a word" in caplog.text


def test_a_word_that_is_not_utf8_is_left_out(tmp_path, caplog):
    vectors = read_vectors(saved(tmp_path, b"3 2\na 1 0\n\xed\xa0\xbd 1 1\nb 0 1\n"))
    assert (vectors.words, vectors.matrix.tolist()) == (["a", "b"], [[1, 0], [0, 1]])
    assert len(caplog.messages) == 1 and "not UTF-8, 1 from line 3 on" in caplog.text


def test_vectors_may_come_through_a_pipe():
    reader, writer = os.pipe()
    os.write(writer, CLEAN.encode())
    os.close(writer)
    assert read_vectors(Path(f"/dev/fd/{reader}")).words == ["the", "ήταν", "#"]
    os.close(reader)


def test_only_the_most_frequent_words_are_read(tmp_path):
    assert read_vectors(saved(tmp_path, CLEAN), max_words=2).words == ["the", "ήταν"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("2 3\na 1 2 3\nb 1 2", "line 3: expected a word and 3 numbers, found 2"),
        ("a 1 2 3\nb 1 2 3\nc", "line 3: expected a word and 3 numbers, found 0"),
        ("2 2\na 1 2\nb 1 -", "line 3: expected numbers .* found '-'"),
        ("a 1 2\nb 0,5 1\n", "line 2: expected numbers .* found '0,5'"),
        ("a 1 2\nb nan 1\n", "line 2: expected numbers .* found 'nan'"),
        ("5 2\na 1 2\n", "ends at line 2, after 1 of the 5 vectors"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "damaged or cut gzip"),
        ("", "holds no vectors"),
        pytest.param(zipped({"a.vec": CLEAN, "b.vec": CLEAN}), "holds 2 files", id="two in a zip"),
        pytest.param(zipped({"a.vec": CLEAN})[:-30], "damaged or cut zip", id="cut zip"),
    ],
)
def test_a_damaged_file_is_refused_with_its_line(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_vectors(saved(tmp_path, content))


@pytest.mark.parametrize("name", ["out.vec", "out.vec.gz"])
def test_gensim_reads_what_we_write(tmp_path, name):
    from gensim.models import KeyedVectors

    vectors = WordVectors(["да", "100%", "no"], unit_length(np.random.default_rng(0).normal(size=(3, 7))))
    write_vectors(vectors, tmp_path / name)
    theirs = KeyedVectors.load_word2vec_format(str(tmp_path / name))
    assert theirs.index_to_key == read_vectors(tmp_path / name).words == vectors.words
    np.testing.assert_allclose(theirs.vectors, vectors.matrix, atol=1e-5)


def test_a_fasttext_model_is_read_and_a_cut_one_refused(tmp_path):
    from gensim.models.fasttext import FastText, save_facebook_model

    model = FastText([["ο", "σκύλος", "ο", "γάτος"]] * 5, vector_size=4, min_count=1, bucket=50, workers=1)
    save_facebook_model(model, str(tmp_path / "el.bin"))
    vectors = read_vectors(tmp_path / "el.bin")
    assert vectors.words == model.wv.index_to_key
    np.testing.assert_allclose(vectors.matrix, model.wv.get_normed_vectors(), atol=1e-5)
    # The header counts the words that start with __label__.
    content = (tmp_path / "el.bin").read_bytes()
    with pytest.raises(InputError, match=r"__label__.*Give the \.vec file"):
        read_vectors(saved(tmp_path, content[:72] + b"\1" + content[73:], "labels.bin"))
    for content in ((tmp_path / "el.bin").read_bytes()[:300], CLEAN.encode(), b""):
        with pytest.raises(InputError, match="cannot be read as a fastText"):
            read_vectors(saved(tmp_path, content, "cut.bin"))


def test_a_dictionary_with_capitals_tabs_and_blank_lines(tmp_path, caplog):
    content = "\ufeffDog  Hund\r\n\r\ndog\thund\n cat \t Katze \nice cream\tEis\ncoffee Cafe\u0301\n"
    dictionary = read_dictionary(saved(tmp_path, content, "en-de.txt"))
    assert dictionary.pairs == (("dog", "hund"), ("cat", "katze"), ("coffee", "café"))
    assert "1 entries of several words" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("dog Hund\ncat\n", "line 2: expected a word and its translation"),
        ("ice cream Eis\n", "line 1: expected a word and its translation"),
        ("door Tür\n".encode() + "tired müde\n".encode("cp1252"), "line 2: not valid utf-8"),
        ("\n", "holds no word pairs"),
    ],
)
def test_an_ambiguous_dictionary_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_dictionary(saved(tmp_path, content, "en-de.txt"))


def test_a_dictionary_finds_cased_words_and_must_run_the_right_way():
    english, german = WordVectors(["the", "dog"], np.eye(2)), WordVectors(["Hund", "hund"], np.eye(2))
    dictionary = Dictionary((("dog", "hund"), ("cat", "katze")))
    assert dictionary.rows(english, german).tolist() == [[1, 0]]
    with pytest.raises(InputError, match="seems to run the other way"):
        dictionary.rows(german, english)
    with pytest.raises(InputError, match="none of its 2 pairs"):
        dictionary.rows(english, english)


def test_word2vecs_binary_format(write):
    content = b"2 2\n" + b"".join(
        word + np.array(row, "<f4").tobytes() for word, row in ((b"a ", [3, 4]), (b"b ", [0, 1]))
    )
    vectors = read_vectors(write(content, "words.bin"))
    assert list(vectors.words) == ["a", "b"]
    np.testing.assert_allclose(vectors.matrix, [[0.6, 0.8], [0, 1]])


def test_a_word_that_is_a_space_is_left_out(write, caplog):
    assert read_vectors(write("3 2\na 1 0\n  1 1\nb 0 1\n", "words.vec")).words == ["a", "b"]
    assert "blank or not UTF-8, 1 from line 3" in caplog.text


def test_turkish_capitals_in_a_dictionary(write):
    assert read_dictionary(write("İyi Ideal\nIşık light\n", "tr-en.txt")).pairs == (("iyi", "ideal"), ("ışık", "light"))
