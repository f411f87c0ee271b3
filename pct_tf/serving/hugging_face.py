"""Writing a run as a model that PyTorch's transformers loads with no code of ours."""

import importlib
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from pct_tf.analysis import read_results
from pct_tf.errors import InputError
from pct_tf.models.pretrained import CONFIG, TOKENIZER, WEIGHTS, match_depth
from pct_tf.runtime import start_tensorflow
from pct_tf.serving.folders import creating
from pct_tf.serving.manifest import MANIFEST, describe
from pct_tf.serving.model_card import model_card
from pct_tf.storage import write_json, write_text
from pct_tf.training.cloze_recipe import Recipe, make_recipe
from pct_tf.training.trained import Trained

_EMBEDDINGS, _BIAS = "roberta.embeddings.word_embeddings.weight", "lm_head.bias"
# As a soft token's output bias, this leaves it no share of the distribution over words.
_NEVER = -1e4


def write_hugging_face(run: Trained, path: Path) -> Path:
    if run.settings.is_lexical:
        raise InputError(
            f"a {run.settings.method} run is a network over word vectors, and transformers has no class for it. "
            "Use --to savedmodel."
        )
    recipe = make_recipe(run.task, run.settings, run.folder.trained_model())
    soft_tokens = [recipe.tokenizer.piece(-1 - index) for index in range(recipe.soft_tokens)]
    manifest = describe(run) | {
        "templates": _templates(recipe),
        "strip_final_punctuation": recipe.prompt.strip_final_punctuation,
        "label_words": [list(map(recipe.tokenizer.piece, own)) for own in recipe.label_ids],
        "label_ids": list(map(list, recipe.label_ids)),
        "soft_tokens": soft_tokens,
        "token_match": _token_match(recipe),
    }
    results = read_results(sorted(run.folder.evaluations.glob("[!.]*.json")))
    with creating(path) as folder:
        weights = _weights(run, recipe)
        save_file(weights, folder / WEIGHTS, metadata={"format": "pt"})
        write_json(folder / CONFIG, _config(recipe, len(weights[_EMBEDDINGS])))
        _write_tokenizer(recipe, soft_tokens, folder)
        write_json(folder / MANIFEST, manifest)
        write_text(folder / "README.md", model_card(manifest, run.settings.model, results))
        # safetensors lets only the owner read its files.
        shutil.copymode(folder / CONFIG, folder / WEIGHTS)
    return path


def _templates(recipe: Recipe) -> dict[str, str]:
    """Only those that the method asks in."""
    own, source = recipe.settings.templates == "own", recipe.task.source_language
    return {code: str(template) for code, template in recipe.prompt.templates.items() if own or code == source}


def _token_match(recipe: Recipe) -> dict[str, Any] | None:
    if not recipe.settings.match_share:
        return None
    return {
        "share": recipe.settings.match_share,
        "layer": match_depth(recipe.pretrained.config["num_hidden_layers"]),
        **{name: recipe.pretrained.read(f"token_match.{name}").tolist() for name in ("slopes", "intercepts")},
    }


def _weights(run: Trained, recipe: Recipe) -> dict[str, np.ndarray]:
    head = "classifier." if recipe.settings.method == "ft" else "lm_head."
    stored = recipe.pretrained
    weights = {name: stored.read(name) for name in stored.tensors if name.startswith(("roberta.", head))}
    if recipe.soft_tokens:
        # A trained soft prompt does not depend on the pair, so its vectors can be the embeddings of new tokens.
        vectors, words = run.predictor().system.model.soft_prompt.vectors().numpy(), recipe.tokenizer.mask + 1
        weights[_EMBEDDINGS] = np.concatenate([weights[_EMBEDDINGS][:words], vectors])
        weights[_BIAS] = np.concatenate([weights[_BIAS][:words], np.full(len(vectors), _NEVER, np.float32)])
    return weights


def _config(recipe: Recipe, vocabulary: int) -> dict[str, Any]:
    dropped = ("_name_or_path", "torch_dtype", "transformers_version", "id2label", "label2id")
    config = {key: value for key, value in recipe.pretrained.config.items() if key not in dropped}
    config |= {"architectures": ["XLMRobertaForMaskedLM"], "vocab_size": vocabulary, "dtype": "float32"}
    if recipe.settings.method == "ft":
        labels = recipe.task.labels
        config["architectures"] = ["XLMRobertaForSequenceClassification"]
        config["id2label"] = dict(enumerate(labels))
        config["label2id"] = {label: index for index, label in enumerate(labels)}
    return config


def _write_tokenizer(recipe: Recipe, soft_tokens: list[str], folder: Path) -> None:
    # transformers imports TensorFlow wherever it finds it.
    start_tensorflow()
    from transformers import AddedToken, XLMRobertaTokenizerFast

    _provide_sentencepiece_messages()
    (folder / TOKENIZER).write_bytes(recipe.tokenizer.model)
    tokenizer = XLMRobertaTokenizerFast(str(folder / TOKENIZER), model_max_length=recipe.settings.max_length)
    tokenizer.add_tokens([AddedToken(token, lstrip=True, special=True) for token in soft_tokens], special_tokens=True)
    tokenizer.save_pretrained(folder)


def _provide_sentencepiece_messages() -> None:
    """The conversion imports these, and sentencepiece's own need a newer protobuf than TensorFlow 2.19 allows."""
    name = "sentencepiece.sentencepiece_model_pb2"
    try:
        importlib.import_module(name)
    except Exception:  # which kind depends on protobuf's release
        sys.modules[name] = importlib.import_module("transformers.utils.sentencepiece_model_pb2_new")
