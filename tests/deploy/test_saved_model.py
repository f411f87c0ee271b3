"""The SavedModel gives its run's answers, with nothing in it that a stock server lacks."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import empty_pb2, unknown_fields
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import pct_tf
from pct_tf.cli.main import main
from pct_tf.deploy import folders
from pct_tf.deploy.graph_packing import pack_in_graph
from pct_tf.deploy.loaded import LoadedModel
from pct_tf.storage import creating_folder
from tests import tiny
from tests.deploy import cases
from tests.processes import pct
from tests.tiny import PAD
from tests.word_vectors import made_up

# From sentencepiece_tokenizer_cc, which is in tensorflow-text's ops_lib, which the stock server links.
LINKED_TEXT_OPS = {"SentencepieceOp", "SentencepieceTokenizeOp"}
TABLES = [cases.ALL, cases.ALL[:1], cases.ALL[:0], cases.EDGES[3:5]]


def check_answers(outputs, run, pairs):
    labels, probabilities = cases.expected(run, pairs)
    assert outputs["label"] == labels
    np.testing.assert_allclose(np.reshape(outputs["probabilities"], [-1, 3]), probabilities, atol=1e-5)


def check_portable(version):
    graph = SavedModel.FromString((version / "saved_model.pb").read_bytes()).meta_graphs[0].graph_def
    nodes = [*graph.node, *(node for function in graph.library.function for node in function.node_def)]
    assert not [node.op for node in nodes if "PyFunc" in node.op or "Xla" in node.op]
    marked = [each for each in (*nodes, *graph.library.function) if "_XlaMustCompile" in each.attr]
    assert not [each for each in marked if each.attr["_XlaMustCompile"].b]
    return nodes


@pytest.fixture(scope="module")
def elsewhere(version):
    return cases.in_plain_tensorflow(version, TABLES)


@pytest.mark.parametrize("loader", ["eager", "session"])
def test_plain_tensorflow_gives_the_runs_answers(run, elsewhere, loader):
    for outputs, pairs in zip(elsewhere[loader], TABLES, strict=True):
        check_answers(outputs, run, pairs)


def test_every_op_is_one_that_the_stock_server_has(version, elsewhere):
    assert set(elsewhere["not_core"]) == LINKED_TEXT_OPS
    check_portable(version)


def test_it_holds_the_weights_alone_and_no_product_over_the_vocabulary(run, version):
    weights = tiny.run_weights(run.path)
    stored = [shape for name, shape in tf.train.list_variables(str(version / "variables/variables")) if shape]
    assert sorted(map(np.prod, stored)) == sorted(values.size for values in weights.values())
    products = [node for node in check_portable(version) if "MatMul" in node.op]
    widths = {node.attr["_output_shapes"].list.shape[0].dim[-1].size for node in products}
    assert 3 in widths and len(weights["lm_head.bias"]) not in widths


@pytest.mark.slow
@pytest.mark.parametrize("method", ["ft", "dp", "sp", "mp"])
def test_a_baseline_asks_in_one_template_and_keeps_each_languages_offset(make_run, tmp_path, method):
    run = make_run(method)
    version = run.export(tmp_path)
    check_portable(version)
    check_answers(LoadedModel(version).predict(cases.columns(cases.ALL)), run, cases.ALL)


@pytest.mark.slow
def test_the_fewshot_recipe_is_exported_with_its_token_match(make_run, tmp_path):
    run = make_run("pct", preset="fewshot")
    assert tiny.run_weights(run.path)["token_match.slopes"].any()
    version = run.export(tmp_path)
    check_portable(version)
    check_answers(LoadedModel(version).predict(cases.columns(cases.ALL)), run, cases.ALL)


@pytest.mark.slow
def test_other_backbones_added_tokens_and_read_outs_are_exported(other_runs, tmp_path):
    for run in other_runs.values():
        version = run.export(tmp_path)
        check_portable(version)
        check_answers(LoadedModel(version).predict(cases.columns(cases.ALL)), run, cases.ALL)


@pytest.mark.slow
def test_both_exports_keep_a_threshold(run, tmp_path):
    run = pct_tf.load(shutil.copytree(run.path, tmp_path / "run"))
    before = run.predict(cases.ALL)
    at = float(before["probability_neutral"].median()) + 1e-4
    run.set_threshold("neutral", at=at)
    assert run.predict(cases.ALL)["label"].tolist() != before["label"].tolist()
    check_answers(LoadedModel(run.export(tmp_path / "export")).predict(cases.columns(cases.ALL)), run, cases.ALL)
    manifest = json.loads((run.export(tmp_path / "model", to="huggingface") / "pct.json").read_bytes())
    assert manifest["threshold"] == {"label": "neutral", "probability": at}


@pytest.mark.slow
@pytest.mark.parametrize("method", ["bilstm", "attention"])
def test_a_word_vector_model_is_exported_and_refuses_other_languages(tmp_path, method):
    options = {"vectors": made_up.write_aligned(tmp_path / "vectors"), "hidden_size": 8, "epochs": 1}
    run = pct_tf.train("xnli", train=tiny.labelled(made_up.pairs(24)), out=tmp_path / "run", method=method, **options)
    version = run.export(tmp_path / "export")
    pairs = made_up.pairs(6, "fr").assign(language=["fr", "FR", "de-AT", "", "fr", "fr"])[list(cases.ALL)]
    answers = cases.in_plain_tensorflow(version, [pairs, pairs[:0]])
    assert not answers["not_core"]
    check_portable(version)
    for loader in ("eager", "session"):
        check_answers(answers[loader][0], run, pairs)
        assert answers[loader][1] == {"label": [], "probabilities": []}
    with pytest.raises(pct_tf.InputError, match="word vectors only for"):
        LoadedModel(version).predict(cases.columns(pairs.assign(language="sw")))


@pytest.mark.slow
def test_a_half_precision_run_is_exported_in_float32(make_run, tmp_path):
    run = make_run("pct", precision="bfloat16")
    version = run.export(tmp_path)
    assert not [node for node in check_portable(version) if "T" in node.attr and node.attr["T"].type == tf.bfloat16]
    outputs = LoadedModel(version).predict(cases.columns(cases.ALL))
    np.testing.assert_allclose(outputs["probabilities"], cases.expected(run, cases.ALL)[1], atol=0.05)


@pytest.mark.slow
def test_a_run_on_several_devices_is_exported(run, tmp_path):
    split = (
        "import tensorflow as tf; cpu = tf.config.list_physical_devices('CPU')[0]\n"
        "tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)"
    )
    done = pct("export", run.path, "--out", tmp_path, before=split)
    assert done.returncode == 0 and "WARNING:absl:" not in done.stderr, done.stderr
    check_answers(LoadedModel(tmp_path / "1").predict(cases.columns(cases.ALL)), run, cases.ALL)


def test_columns_of_unequal_length_are_refused(model):
    with pytest.raises(pct_tf.InputError, match="differ in length"):
        model.predict({"premise": ["a", "b"], "hypothesis": ["c"], "language": ["", ""]})


def test_the_warm_up_records_are_requests_that_the_model_answers(version, model):
    def fields(content, number):
        found = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(content))
        return [field.data for field in found if field.field_number == number]

    sizes = []
    for record in tf.data.TFRecordDataset(str(version / "assets.extra/tf_serving_warmup_requests")):
        [request] = fields(fields(record.numpy(), 6)[0], 1)
        assert fields(fields(request, 1)[0], 3) == [b"serving_default"]
        tensors = {fields(e, 1)[0].decode(): TensorProto.FromString(fields(e, 2)[0]) for e in fields(request, 2)}
        columns = {name: [text.decode() for text in tf.make_ndarray(t)] for name, t in tensors.items()}
        sizes.append(len(model.predict(columns)["label"]))
    assert sizes == [1, 8]


def test_a_second_export_is_the_next_version(run, version, tmp_path, capsys):
    shutil.copytree(version, tmp_path / "9")
    assert main(["export", str(run.path), "--to", "savedmodel", "--out", str(tmp_path)]) == 0
    assert capsys.readouterr() == (f"{tmp_path / '10'}\n", "")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["10", "9"]
    assert folders.latest_version(tmp_path) == (tmp_path / "10", 10)
    assert folders.latest_version(tmp_path / "9") == (tmp_path / "9", 9)


def test_an_export_that_differs_from_its_run_is_not_kept(run, tmp_path, monkeypatch):
    monkeypatch.setattr("pct_tf.deploy.signature.languages", lambda _, texts: tf.fill(tf.shape(texts), "en"))
    with pytest.raises(pct_tf.InputError, match="differ from the run's"):
        run.export(tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("to", ["savedmodel", "huggingface"])
def test_a_destination_in_use_is_refused(run, version, to):
    for out, cause in ((run.path, "Choose a new"), (version, "Choose a new"), (run.path / "run.json", "is a file")):
        with pytest.raises(pct_tf.InputError, match=cause):
            run.export(out, to=to)


def test_an_unknown_format_is_refused(run, tmp_path):
    with pytest.raises(pct_tf.InputError, match="Did you mean 'savedmodel'"):
        run.export(tmp_path, to="saved_model")


def test_a_folder_that_appears_meanwhile_is_not_overwritten(tmp_path):
    with pytest.raises(pct_tf.InputError, match="Try again"), creating_folder(tmp_path / "1") as partial:
        (partial / "ours").touch()
        (tmp_path / "1/theirs").mkdir(parents=True)
    assert [path.name for path in tmp_path.rglob("*")] == ["1", "theirs"]


def test_a_later_or_damaged_export_is_refused(version, tmp_path):
    copy = shutil.copytree(version, tmp_path / "1")
    (copy / "saved_model.pb").write_bytes(b"damaged")
    with pytest.raises(pct_tf.InputError, match="cannot be loaded"):
        LoadedModel(copy)
    (copy / "assets.extra/pct.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(pct_tf.InputError, match="Upgrade"):
        LoadedModel(copy)


@pytest.mark.parametrize("lengths", [[7], [300, 5, 5], [128] * 3, np.random.default_rng(0).integers(25, 90, 64)])
def test_packing_keeps_each_question_whole_in_one_row(lengths):
    ids = np.arange(10, 10 + sum(lengths), dtype=np.int32)
    rows, starts = (each.numpy() for each in pack_in_graph(tf.constant(ids), tf.constant(lengths, tf.int32), PAD))
    places = zip(*np.divmod(starts, rows.shape[1]), lengths, strict=True)
    np.testing.assert_array_equal(np.concatenate([rows[row, at : at + length] for row, at, length in places]), ids)
    assert (rows != PAD).sum() == len(ids)
    assert len(lengths) < 64 or len(ids) > 0.95 * rows.size
