"""experiments/run_lexical.py, on made-up languages."""

import json
import re

import pytest

from experiments import run_lexical
from experiments.dissertation import shared_space
from experiments.runner import process
from pct_tf.report.results import read_results
from pct_tf.training import loop
from pct_tf.word_vectors.skipgram import SkipGramSettings
from pct_tf.word_vectors.vector_files import read_vectors
from tests.word_vectors import made_up


@pytest.fixture
def flags(made_up_data, tmp_path):
    words = ["--data-dir", made_up_data, "--out", tmp_path / "out", "--languages", "fr", "--method", "attention"]
    words += ["--dimension", 8, "--threads", 1, "--hidden-size", 8, "--epochs", 2, "--tuning-epochs", 1]
    return list(map(str, words))


@pytest.mark.slow
def test_it_prints_each_table_and_a_second_call_trains_nothing(flags, made_up_data, tmp_path, monkeypatch, capsys):
    # In this process, which spares each run an import of TensorFlow.
    monkeypatch.setattr(process, "in_new_process", lambda name, function: function())
    words = [*flags, "--text", str(made_up_data / "text"), "--results", str(tmp_path / "results"), "--drop-weights"]
    assert run_lexical.main(words) == 0
    first = capsys.readouterr().out
    assert re.findall(r"Table (4\.\d)", first) == ["4.2", "4.4", "4.5", "4.7"]
    assert len(list(tmp_path.glob("out/*/run.json"))) == 6
    assert [path.parent.name for path in tmp_path.glob("out/*/model")] == ["attention-multinli-seed1"]
    results = read_results([tmp_path / "results"])
    assert len(results) == 9
    tuned = [each for each in results if each["run"]["continued_from"] == "attention-multinli-seed1"]
    assert [each["run"]["settings"]["scenario"] for each in tuned] == [each["test"]["scenario"] for each in tuned]
    assert len(tuned) == 4
    assert str(tmp_path) not in "".join(path.read_text() for path in tmp_path.glob("results/*"))

    for owner, name in ((loop.Trainer, "fit"), (shared_space, "train_vectors"), (shared_space, "align")):
        monkeypatch.setattr(owner, name, lambda *_: pytest.fail("the second call trained"))
    assert run_lexical.main(words) == 0
    assert capsys.readouterr().out == first
    assert run_lexical.main([*words, "--dry-run"]) == 0
    assert "(new)" not in capsys.readouterr().out
    assert run_lexical.main([*words, "--dimension", "4"]) == 2
    assert "dimension is 8 there and 4 now" in capsys.readouterr().err


def test_with_no_arguments_it_plans_the_whole_dissertation_and_writes_nothing(tmp_path, capsys):
    assert run_lexical.main(["--dry-run", "--out", str(tmp_path)]) == 0
    plan = capsys.readouterr().out
    assert plan.count(".vec (new)") == 7 + 2 * 6
    assert plan.count("continue_from=") == 2 * (1 + 3 * 6)
    assert not list(tmp_path.iterdir())


def test_missing_text_or_vectors_are_named_before_any_work(flags, aligned_vectors, tmp_path, capsys):
    assert run_lexical.main([*flags, "--text", str(tmp_path / "nowhere")]) == 2
    assert "is not a folder" in capsys.readouterr().err
    assert run_lexical.main([*flags, "--languages", "ru"]) == 2
    assert "need --dimension 300" in capsys.readouterr().err
    assert run_lexical.main([*flags, "--pretrained", str(aligned_vectors), "--languages", "fr,el"]) == 2
    assert "has no vectors for el" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_pretrained_vectors_are_aligned_and_scored(flags, aligned_vectors, tmp_path):
    arguments = run_lexical.parser().parse_args([*flags, "--pretrained", str(aligned_vectors)])
    alignments = run_lexical.make_vectors(arguments)["alignments"]
    assert alignments["procrustes"]["fr"]["retrieval"]["nearest_neighbour"]["P@1"] > 0.8
    assert alignments["rcsls"]["fr"] == json.loads((tmp_path / "out/vectors/rcsls/fr.json").read_text())
    assert sorted(path.name for path in tmp_path.glob("out/vectors/rcsls/*.vec")) == ["en.vec", "fr.vec"]


def test_scored_sentences_stay_out_of_the_vectors_text_however_they_are_punctuated(tmp_path):
    (tmp_path / "text.txt").write_text("a dog runs .\na zebra waits .\n")
    settings = SkipGramSettings(dimension=4, min_count=1)
    scored = ["A zebra waits", "The yak sings!"]
    sentences = ["A cat runs.", "The yak sings."]
    shared_space.write_trained(tmp_path / "en.vec", [tmp_path / "text.txt"], sentences, scored, settings, 1)
    assert set(read_vectors(tmp_path / "en.vec").words) == {"a", "dog", "cat", "runs", "."}


@pytest.mark.parametrize("variant", ["merged", "mixed"])
def test_a_variant_is_one_table_with_every_languages_words(flags, made_up_data, tmp_path, variant):
    text = tmp_path / "text"
    text.mkdir()
    for code in ("en", "fr"):  # in another order than any sentence of the NLI data, which is left out
        (text / f"a.{code}.txt").write_text(f"{made_up.translate(' '.join(made_up.WORDS), code)}\n" * 20)
    arguments = run_lexical.parser().parse_args([*flags, "--text", str(text), "--variant", variant])
    run_lexical.make_vectors(arguments)
    assert {"dog", "frdog"} <= set(read_vectors(run_lexical.table_path(arguments)).words)
    assert run_lexical.jobs(arguments, "attention", 1)[0].training["vectors"].endswith(f"{variant}.vec")
