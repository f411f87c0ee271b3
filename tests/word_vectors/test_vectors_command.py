import gzip
import json
import random
import subprocess
import sys

import numpy as np
import pytest

from pct_tf.cli.main import main
from pct_tf.word_vectors.vector_files import read_vectors, write_vectors


def pct(*words):
    return main(["vectors", *map(str, words)])


def test_training_brings_words_of_one_subject_together_and_repeats_with_a_seed(tmp_path):
    generator = random.Random(0)
    subjects = [["".join(generator.choices(letters, k=5)) for _ in range(30)] for letters in ["αβγδεζабвгде"] * 2]
    first, second = ("\n".join(" ".join(generator.choices(words, k=12)) for _ in range(2500)) for words in subjects)
    (tmp_path / "a.txt").write_text(first.upper(), encoding="utf-8")
    (tmp_path / "b.txt.gz").write_bytes(gzip.compress(second.encode()))
    for name in ("one.vec", "two.vec"):
        texts = (tmp_path / "a.txt", tmp_path / "b.txt.gz")
        assert pct("train", *texts, "--dimension", 8, "--threads", 1, "--out", tmp_path / name) == 0
    assert (tmp_path / "one.vec").read_bytes() == (tmp_path / "two.vec").read_bytes()
    vectors = read_vectors(tmp_path / "one.vec")
    assert set(vectors.words) == {*subjects[0], *subjects[1]}
    one, other = (vectors.matrix[[vectors.rows[word] for word in words]] for words in subjects)
    assert np.mean(one @ one.T) > 0.5 > 0 > np.mean(one @ other.T)


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("他说他不会来。\n" * 9, [], "written without spaces"),
        ("too little text\n", [], "a lower --min-count"),
        ("", [], "Give more text"),
        ("a b\n", ["--epochs", "0"], "--epochs must be 1 or more"),
        ("a b\n", ["--out", "vectors.bin"], "end the name with .vec"),
        ("a b\n", ["--out", "text.txt"], "pass --overwrite"),
    ],
)
def test_a_mistake_in_training_is_explained(tmp_path, monkeypatch, capsys, text, flags, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text.txt").write_text(text, encoding="utf-8")
    assert pct("train", "text.txt", "--out", "out.vec", *flags) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["text.txt"]


@pytest.mark.parametrize("method", ["procrustes", "rcsls"])
def test_align_then_evaluate(tmp_path, monkeypatch, capsys, planted, method):
    monkeypatch.chdir(tmp_path)
    source, target, train, test, _ = planted
    write_vectors(source, tmp_path / "s.vec")
    write_vectors(target, tmp_path / "t.vec.gz")
    for name, dictionary in (("train.txt", train), ("test.txt", test)):
        (tmp_path / name).write_text("".join(f"{a} {b}\n" for a, b in dictionary.pairs) + "lost word\n")
    assert pct("align", "s.vec", "t.vec.gz", "--dictionary", "train.txt", "--method", method, "--out", "m.vec") == 0
    assert "200 of the dictionary's 201 pairs" in capsys.readouterr().out
    assert pct("evaluate", "m.vec", "t.vec.gz", "--dictionary", "test.txt", "--json") == 0
    assert json.loads(capsys.readouterr().out)["csls"]["P@1"] > 0.99
    assert pct("evaluate", "m.vec", "t.vec.gz", "--dictionary", "test.txt") == 0
    assert "coverage 99.8%: 400 of 401" in capsys.readouterr().out


def test_the_command_and_the_presets_need_no_tensorflow():
    code = "import sys, pct_tf.cli.vectors, pct_tf.tasks.presets; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
