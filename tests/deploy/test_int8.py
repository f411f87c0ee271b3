"""The two exports in 8 bits: LiteRT, and the SavedModel with a small table."""

import json
import shutil
import signal
import subprocess
import sys

import httpx
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import pct_tf
from pct_tf.cli.main import main
from pct_tf.deploy import litert_graph, transformer_graph
from pct_tf.deploy.litert_predict import Model
from pct_tf.deploy.loaded import load_version
from pct_tf.deploy.word_table import WordTable, write_words
from pct_tf.own_task.fitted_head import logits_and_answers
from pct_tf.pct.questions import own_templates
from pct_tf.tasks.languages import normalize_language
from pct_tf.tasks.task_file import load_task
from tests import processes, tiny
from tests.deploy import cases
from tests.deploy.clients import GOOD
from tests.word_vectors import made_up

_WITHOUT = "import sys; sys.modules.update(dict.fromkeys({}))".format
_HEAVY = ["tensorflow", "tf_keras", "tensorflow_text", "transformers", "pandas", "scipy", "babel", "filelock"]


def check_ids(run, version, pairs):
    classifier = run._trained.predictor().classifier
    builder, source = classifier.builder, run._trained.task.source_language
    languages = pairs["language"].map(normalize_language)
    if run._trained.settings.templates == "source":
        languages[:] = source
    templates = own_templates(languages, builder.languages, source)
    ours, model = builder.build_all(pairs["premise"].array, pairs["hypothesis"].array, templates), Model(version)
    theirs = [model.question(*pair) for pair in pairs.to_numpy()]
    assert theirs == [(ours[row].tolist(), ours.was_cut[row]) for row in range(len(pairs))]


def check_close(run, version, pairs=cases.ALL):
    """Rounding moves a pair's probabilities far less than they differ from pair to pair."""
    expected = cases.expected(run, pairs)[1]
    found = np.array(load_version(version).predict(cases.columns(pairs))["probabilities"])
    answered = expected.any(1)
    assert not found[~answered].any()
    assert np.abs(found - expected).mean() < 0.1 * expected[answered].std(0).mean()
    assert np.abs(found - expected).max() < 0.15


def test_the_example_builds_our_ids_and_gives_the_runs_answers(run, litert):
    check_ids(run, litert, cases.ALL)
    check_close(run, litert)


def test_megabytes_of_spaces_in_a_language_are_read_in_one_pass(litert):
    # A pattern that scans on from each space would need hours for these.
    spaces = " " * 4_000_000
    assert normalize_language(f"a{spaces}b{spaces}(c)") == f"a{spaces}b"
    languages = [f"a{spaces}b", "unknown", f"de{spaces}(CH)", "de"]
    answers = [Model(litert).predict([("It rains.", "It is wet.", language)]) for language in languages]
    assert answers[0] == answers[1] != answers[2] == answers[3]


def test_each_width_of_row_gives_the_answer_of_a_full_one(litert):
    model = Model(litert)
    pairs = [("The dog runs. " * count, "No.", "de") for count in (1, 3, 6, 9, 12, 16, 40) * 3] + [
        ("A", "B", "en")
    ] * 40
    lengths = [len(model.question(*pair).ids) for pair in pairs]
    assert {-(-length // 32) for length in lengths} == {1, 2, 3, 4}
    alone = [model.predict([pair])[0]["probabilities"] for pair in pairs]
    np.testing.assert_allclose([each["probabilities"] for each in model.predict(pairs)], alone, atol=5e-3)
    assert model.predict([]) == []


def test_the_matrices_are_in_8_bits_and_the_words_in_4(run, litert):
    weights = tiny.run_weights(run.path)
    tensors = Interpreter(str(litert / "model.tflite")).get_tensor_details()
    found = sorted(
        int(np.prod(each["shape"])) for each in tensors if each["dtype"] == np.int8 and len(each["shape"]) == 2
    )
    matrices = [w.size for name, w in weights.items() if w.ndim == 2 and "embeddings" not in name]
    assert found == sorted(matrices)
    assert (litert / "words.bin").stat().st_size == weights["roberta.embeddings.word_embeddings.weight"].size / 2


def test_words_come_back_within_a_tenth_and_never_from_a_file_that_was_written_over(tmp_path):
    random = np.random.default_rng(0)
    table = (random.normal(size=(300, 64)) * random.uniform(0.1, 9, 64) + 5).astype(np.float32)
    write_words(table, [7, 200], tmp_path)
    words, ids = WordTable(tmp_path), random.permutation(300)
    errors = (words.rows(ids) - table[ids]) / table.std(0)
    assert errors.std() < 0.1 and np.abs(errors[np.isin(ids, [7, 200])]).max() < 0.02
    (tmp_path / "words.bin").write_bytes(b"")
    with pytest.raises(OSError, match="written over"):
        words.rows(ids)


@pytest.mark.parametrize("options", [{"int8_embeddings": True}, {"to": "litert"}], ids=str)
@pytest.mark.slow
def test_a_wanted_precision_is_derived_again_for_an_export_whose_scores_moved(make_run, tmp_path, monkeypatch, options):
    run = pct_tf.load(shutil.copytree(make_run("ft", max_length=32).path, tmp_path / "run"))
    chances = run.predict(cases.ORDINARY)["probability_neutral"]
    is_found = chances > chances.median()
    run.set_threshold(
        "neutral", wanted_precision=1.0, pairs=cases.ORDINARY.assign(label=np.where(is_found, "neutral", "entailment"))
    )
    shift = tf.constant([0, 0.5, 0, 0, 0, 0])
    for module in (litert_graph, transformer_graph):
        monkeypatch.setattr(module, "logits_and_answers", lambda *arguments: logits_and_answers(*arguments) + shift)
    version = run.export(tmp_path / "export", check=cases.ORDINARY, **options)
    labels = np.array(load_version(version).predict(cases.columns(cases.ORDINARY))["label"])
    assert np.mean((labels == "neutral") == is_found) > 0.85


def test_the_agreement_is_recorded_and_reported(run, litert, tmp_path, capsys):
    labels = load_version(litert).predict(cases.columns(cases.ORDINARY))["label"]
    same = sum(ours == theirs for ours, theirs in zip(labels, cases.expected(run, cases.ORDINARY)[0], strict=True))
    assert same > 0.9 * len(labels)
    agreement = json.loads((litert / "pct.json").read_bytes())["agreement"]
    assert agreement["source"] == "that you gave" and 0 < agreement["mean_difference"] < agreement["largest_difference"]

    copy = pct_tf.load(shutil.copytree(run.path, tmp_path / "run", ignore=shutil.ignore_patterns("evaluations")))
    copy.evaluate(tiny.labelled(tiny.make_pairs(12, language="de", start=500)))
    assert main(["export", str(copy.path), "--int8-embeddings", "--out", str(tmp_path / "export")]) == 0
    assert "of 12 pairs of its last evaluation" in capsys.readouterr().err.splitlines()[-1]
    version = tmp_path / "export/1"
    check_close(run, version)
    table = tiny.run_weights(run.path)["roberta.embeddings.word_embeddings.weight"]
    reader = tf.train.load_checkpoint(str(version / "variables/variables"))
    shapes, dtypes = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
    assert [dtypes[name] for name in shapes if tuple(shapes[name]) == table.shape] == [tf.int8]


def test_a_damaged_model_is_refused_before_litert_reads_it(litert, tmp_path):
    file = shutil.copytree(litert, tmp_path / "1") / "model.tflite"
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(pct_tf.InputError, match="not those that were exported"):
        load_version(tmp_path / "1")


def test_options_that_do_not_go_together_are_refused(run, tmp_path):
    with pytest.raises(pct_tf.InputError, match="is for a SavedModel"):
        run.export(tmp_path, to="huggingface", int8_embeddings=True)
    with pytest.raises(pct_tf.InputError, match="is for an export in 8 bits"):
        run.export(tmp_path, check=cases.ALL)
    with pytest.raises(pct_tf.InputError, match="nowhere"):
        run.export(tmp_path, to="litert", check="nowhere.csv")
    assert not list(tmp_path.iterdir())


def test_the_folder_stands_alone(litert, tmp_path):
    folder = shutil.copytree(litert, tmp_path / "anywhere")
    code = _WITHOUT([*_HEAVY, "pct_tf"]) + "; import runpy; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
    pair = ["Il pleut.", "Il fait beau.", "French"]
    done = subprocess.run([sys.executable, "-c", code, folder / "predict.py", *pair], capture_output=True, check=True)
    assert json.loads(done.stdout) == Model(litert).predict([pair])[0]


def test_the_server_needs_no_more_than_the_dockerfile_installs(litert):
    assert "never built or run" in (litert / "Dockerfile").read_text()
    from_the_export = (
        f"; sys.path.insert(0, {str(litert / 'server.zip')!r}); import pct_tf; assert 'zip' in pct_tf.__file__"
    )
    process = processes.start(
        "serve", litert.parent, "--port", 0, before=_WITHOUT([*_HEAVY, "psutil"]) + from_the_export
    )
    try:
        url = process.stdout.readline().strip()
        [answer] = httpx.post(f"{url}:predict", json=GOOD, trust_env=False, timeout=60).json()["predictions"]
        assert httpx.get(f"{url}/metadata", trust_env=False).json()["model_spec"]["version"] == "1"
    finally:
        process.send_signal(signal.SIGTERM)
        processes.finish(process)
    assert answer == Model(litert).predict([list(GOOD["instances"][0].values())])[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "options"),
    [("ft", {"max_length": 200}), ("dp", {"max_length": 40}), ("mp", {}), ("pct", {"preset": "fewshot"})],
)
def test_every_method_converts(make_run, tmp_path, method, options):
    run = make_run(method, **options)
    version = run.export(tmp_path, to="litert")
    check_ids(run, version, cases.ALL)
    check_close(run, version)


@pytest.mark.slow
def test_other_backbones_added_tokens_and_read_outs_convert(other_runs, tmp_path):
    for run in other_runs.values():
        version = run.export(tmp_path, to="litert")
        check_ids(run, version, cases.ALL)
        check_close(run, version)
    check_close(other_runs["read-out"], other_runs["read-out"].export(tmp_path, int8_embeddings=True))


@pytest.mark.slow
def test_a_threshold_and_stripped_punctuation_are_kept(make_run, tmp_path):
    stripping = next(name for name, prompt in load_task("xnli").prompts.items() if prompt.strip_final_punctuation)
    run = pct_tf.load(shutil.copytree(make_run("cloze", prompt=stripping, max_length=64).path, tmp_path / "run"))
    at = float(run.predict(cases.ORDINARY)["probability_neutral"].median())
    run.set_threshold("neutral", at=at)
    version = run.export(tmp_path / "export", to="litert")
    check_ids(run, version, cases.ALL)
    answers = Model(version).predict(cases.ORDINARY.to_numpy().tolist())
    assert {(each["label"] == "neutral", each["probabilities"][1] >= at) for each in answers} == {(1, 1), (0, 0)}


@pytest.mark.slow
def test_plain_tensorflow_runs_the_small_table_with_core_ops(run, tmp_path):
    answers = cases.in_plain_tensorflow(run.export(tmp_path, int8_embeddings=True), [cases.ALL])
    assert answers["not_core"] == ["SentencepieceOp", "SentencepieceTokenizeOp"]
    np.testing.assert_allclose(answers["session"][0]["probabilities"], cases.expected(run, cases.ALL)[1], atol=0.05)


@pytest.mark.slow
def test_a_word_vector_model_is_refused(tmp_path):
    options = {
        "vectors": made_up.write_aligned(tmp_path / "vectors"),
        "hidden_size": 8,
        "epochs": 1,
        "method": "bilstm",
    }
    run = pct_tf.train("xnli", train=tiny.labelled(made_up.pairs(24)), out=tmp_path / "run", **options)
    with pytest.raises(pct_tf.InputError, match="only a transformer"):
        run.export(tmp_path / "export", to="litert")


@pytest.mark.slow
def test_a_model_with_an_op_that_litert_lacks_is_refused(run, tmp_path, monkeypatch):
    model = run._trained.predictor().classifier.model
    plain = model.label_logits
    monkeypatch.setattr(
        model, "label_logits", lambda *arguments: tf.linalg.inv(tf.linalg.diag(plain(*arguments)))[:, 0]
    )
    with pytest.raises(pct_tf.InputError, match="it lacks MatrixInverse"):
        run.export(tmp_path, to="litert")
    assert not list(tmp_path.iterdir())


def test_an_export_that_strays_from_its_run_is_not_kept(run, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "pct_tf.deploy.embedding_tables.in_eight_bits", lambda rows: (-np.sign(rows).astype(np.int8), rows[:, :1])
    )
    monkeypatch.setattr("pct_tf.deploy.agreement._MOST_MEAN_DIFFERENCE", 0.02)
    with pytest.raises(pct_tf.InputError, match="was not kept"):
        run.export(tmp_path, int8_embeddings=True, check=cases.ORDINARY)
    assert not list(tmp_path.iterdir())
