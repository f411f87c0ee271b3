"""Writing a run as a model that PyTorch's transformers loads with no code of ours."""

import importlib
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from pct_tf.analysis import read_results
from pct_tf.backbone.pretrained import CONFIG, TOKENIZER, WEIGHTS, match_depth
from pct_tf.cloze.setup import ClozeSetup, make_setup
from pct_tf.devices.runtime import start_tensorflow
from pct_tf.errors import InputError
from pct_tf.export.folders import creating
from pct_tf.export.manifest import MANIFEST, describe
from pct_tf.export.model_card import model_card
from pct_tf.run.trained import Trained
from pct_tf.storage import write_json, write_text

_EMBEDDINGS, _BIAS = "roberta.embeddings.word_embeddings.weight", "lm_head.bias"
# As a soft token's output bias, this leaves it no share of the distribution over words.
_NEVER = -1e4


def write_hugging_face(run: Trained, path: Path) -> Path:
    if run.settings.is_lexical:
        raise InputError(
            f"a {run.settings.method} run is a network over word vectors, and transformers has no class for it. "
            "Use --to savedmodel."
        )
    setup = make_setup(run.task, run.settings, run.folder.trained_model())
    soft_tokens = [setup.tokenizer.piece(-1 - index) for index in range(setup.soft_tokens)]
    manifest = describe(run) | {
        "templates": _templates(setup),
        "strip_final_punctuation": setup.prompt.strip_final_punctuation,
        "label_words": [list(map(setup.tokenizer.piece, own)) for own in setup.label_ids],
        "label_ids": list(map(list, setup.label_ids)),
        "soft_tokens": soft_tokens,
        "token_match": _token_match(setup),
    }
    results = read_results(sorted(run.folder.evaluations.glob("[!.]*.json")))
    with creating(path) as folder:
        weights = _weights(run, setup)
        save_file(weights, folder / WEIGHTS, metadata={"format": "pt"})
        write_json(folder / CONFIG, _config(setup, len(weights[_EMBEDDINGS])))
        _write_tokenizer(setup, soft_tokens, folder)
        write_json(folder / MANIFEST, manifest)
        write_text(folder / "README.md", model_card(manifest, run.settings.model, results))
        # safetensors lets only the owner read its files.
        shutil.copymode(folder / CONFIG, folder / WEIGHTS)
    return path


def _templates(setup: ClozeSetup) -> dict[str, str]:
    """Only those that the method asks in."""
    own, source = setup.settings.templates == "own", setup.task.source_language
    return {code: str(template) for code, template in setup.prompt.templates.items() if own or code == source}


def _token_match(setup: ClozeSetup) -> dict[str, Any] | None:
    if not setup.settings.match_share:
        return None
    return {
        "share": setup.settings.match_share,
        "layer": match_depth(setup.pretrained.config["num_hidden_layers"]),
        **{name: setup.pretrained.read(f"token_match.{name}").tolist() for name in ("slopes", "intercepts")},
    }


def _weights(run: Trained, setup: ClozeSetup) -> dict[str, np.ndarray]:
    head = "classifier." if setup.settings.method == "ft" else "lm_head."
    stored = setup.pretrained
    weights = {name: stored.read(name) for name in stored.tensors if name.startswith(("roberta.", head))}
    if setup.soft_tokens:
        # A trained soft prompt does not depend on the pair, so its vectors can be the embeddings of new tokens.
        vectors, words = run.predictor().classifier.model.soft_prompt.vectors().numpy(), setup.tokenizer.mask + 1
        weights[_EMBEDDINGS] = np.concatenate([weights[_EMBEDDINGS][:words], vectors])
        weights[_BIAS] = np.concatenate([weights[_BIAS][:words], np.full(len(vectors), _NEVER, np.float32)])
    return weights


def _config(setup: ClozeSetup, vocabulary: int) -> dict[str, Any]:
    dropped = ("_name_or_path", "torch_dtype", "transformers_version", "id2label", "label2id")
    config = {key: value for key, value in setup.pretrained.config.items() if key not in dropped}
    config |= {"architectures": ["XLMRobertaForMaskedLM"], "vocab_size": vocabulary, "dtype": "float32"}
    if setup.settings.method == "ft":
        labels = setup.task.labels
        config["architectures"] = ["XLMRobertaForSequenceClassification"]
        config["id2label"] = dict(enumerate(labels))
        config["label2id"] = {label: index for index, label in enumerate(labels)}
    return config


def _write_tokenizer(setup: ClozeSetup, soft_tokens: list[str], folder: Path) -> None:
    # transformers imports TensorFlow wherever it finds it.
    start_tensorflow()
    from transformers import AddedToken, XLMRobertaTokenizerFast

    _provide_sentencepiece_messages()
    (folder / TOKENIZER).write_bytes(setup.tokenizer.model)
    tokenizer = XLMRobertaTokenizerFast(str(folder / TOKENIZER), model_max_length=setup.settings.max_length)
    tokenizer.add_tokens([AddedToken(token, lstrip=True, special=True) for token in soft_tokens], special_tokens=True)
    tokenizer.save_pretrained(folder)


def _provide_sentencepiece_messages() -> None:
    """The conversion imports these, and sentencepiece's own need a newer protobuf than TensorFlow 2.19 allows."""
    name = "sentencepiece.sentencepiece_model_pb2"
    try:
        importlib.import_module(name)
    except Exception:  # which kind depends on protobuf's release
        sys.modules[name] = importlib.import_module("transformers.utils.sentencepiece_model_pb2_new")
