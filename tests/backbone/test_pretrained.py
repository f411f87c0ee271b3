import json
import shutil

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from pct_tf import InputError
from pct_tf.backbone.pretrained import Pretrained
from pct_tf.backbone.weights import by_torch_name, load_backbone, torch_weights
from pct_tf.runs.families import prepare_classifier
from pct_tf.tasks.settings import Settings


@pytest.fixture
def copy(tiny_model, tmp_path):
    return shutil.copytree(tiny_model, tmp_path / "model")


def rewrite(folder, change):
    tensors = change(load_file(folder / "model.safetensors"))
    save_file(tensors, folder / "model.safetensors")
    return tensors


def test_every_weight_loads_and_saves_under_its_own_name(tiny_model):
    backbone, stored = load_backbone(Pretrained.locate(tiny_model)), load_file(tiny_model / "model.safetensors")
    # Keras builds the head again on its first call, which would zero its bias.
    backbone(input_ids=np.array([[0, 5, 2]], np.int32))
    np.testing.assert_equal(torch_weights(by_torch_name(backbone.weights)), stored)


def test_weights_that_were_read_ahead_go_to_one_model_alone(tiny_model):
    pretrained = Pretrained.locate(tiny_model)
    pretrained.start_reading()
    key = pretrained.architecture.word_embeddings
    first, second = (by_torch_name(load_backbone(pretrained).weights)[key] for _ in range(2))
    np.testing.assert_array_equal(first, pretrained.read(key))
    first.scatter_nd_add([[0, 0]], [1.0])
    np.testing.assert_array_equal(second, pretrained.read(key))


def test_infoxlm_is_fetched_at_its_safetensors_revision_and_loads_in_its_shape(copy, monkeypatch):
    def as_infoxlm(tensors):
        tensors["lm_head.decoder.bias"] = tensors.pop("lm_head.bias")
        tensors["roberta.pooler.dense.bias"] = np.zeros(16)
        return {name: values.astype(np.float16) for name, values in tensors.items()}

    stored, revisions = rewrite(copy, as_infoxlm), set()

    def download(repository, file, revision, **_):
        revisions.add((repository, revision))
        return copy / file

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    backbone = load_backbone(Pretrained.locate("microsoft/infoxlm-large"))
    assert revisions == {("microsoft/infoxlm-large", "dfcde1348c1f1206ec09d2bb54ff42776ba33334")}
    np.testing.assert_array_equal(backbone.lm_head.bias, stored["lm_head.decoder.bias"].astype(np.float32))


def test_a_sharded_checkpoint_loads(copy):
    tensors = load_file(copy / "model.safetensors")
    (copy / "model.safetensors").unlink()
    places = {name: f"part-{number % 2}.safetensors" for number, name in enumerate(tensors)}
    for file in set(places.values()):
        save_file({name: tensors[name] for name in tensors if places[name] == file}, copy / file)
    (copy / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    np.testing.assert_equal(torch_weights(by_torch_name(load_backbone(Pretrained.locate(copy)).weights)), tensors)


@pytest.mark.parametrize(
    ("dropped", "message"),
    [
        ("lm_head.", "lacks its masked-LM head: lm_head.dense.weight"),
        ("roberta.encoder.layer.1.output.dense.bias", "layer.1"),
    ],
)
def test_missing_weights_are_named(copy, dropped, message):
    rewrite(copy, lambda tensors: {name: values for name, values in tensors.items() if not name.startswith(dropped)})
    with pytest.raises(InputError, match=message):
        Pretrained.locate(copy).require_lm_head()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "t5"}, "is a 't5' model"),
        ({"intermediate_size": 9}, "has shape"),
        ({"vocab_size": 9}, "more pieces than"),
        ({"is_decoder": True}, "is_decoder"),
    ],
)
def test_another_architecture_is_refused(copy, change, message):
    (copy / "config.json").write_text(json.dumps(json.loads((copy / "config.json").read_text()) | change))
    with pytest.raises(InputError, match=message):
        Pretrained.locate(copy)


def test_a_pickled_checkpoint_gets_the_way_to_convert_it(copy):
    (copy / "model.safetensors").rename(copy / "pytorch_model.bin")
    with pytest.raises(InputError, match=r"pytorch_model.bin is a pickle.*save_pretrained"):
        Pretrained.locate(copy)


def test_a_cut_file_is_refused(copy):
    (copy / "model.safetensors").write_bytes((copy / "model.safetensors").read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        Pretrained.locate(copy)


def test_a_cloze_method_is_told_of_an_untrained_head(copy, xnli, caplog):
    prepare_classifier(xnli, Settings(model=copy), None)
    assert "untrained" not in caplog.text
    rewrite(copy, lambda tensors: tensors | {"lm_head.bias": 0 * tensors["lm_head.bias"]})
    prepare_classifier(xnli, Settings(model=copy), None)
    assert "seems untrained" in caplog.text
    with pytest.raises(InputError, match="a few-shot recipe cannot teach them"):
        prepare_classifier(xnli, Settings(model=copy, shots=16), None)
