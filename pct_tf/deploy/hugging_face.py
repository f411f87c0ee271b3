"""Writing a run as a model that PyTorch's transformers loads with no code of ours."""

import shutil
import uuid
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from pct_tf.backbone.pretrained import CONFIG, WEIGHTS, classifier_config
from pct_tf.deploy.exporting import clause_weights
from pct_tf.deploy.folders import MANIFEST
from pct_tf.deploy.manifest import describe
from pct_tf.deploy.model_card import model_card, needs_own_pipeline
from pct_tf.deploy.stand_alone import describe_preprocessor, write_predict_code
from pct_tf.documents.search import search_depth
from pct_tf.errors import InputError, option
from pct_tf.own_task.match_fit import match_depth
from pct_tf.own_task.read_out_fit import match_depths, token_rarity
from pct_tf.own_task.read_out_setup import READ_OUT
from pct_tf.pct.questions import TransformerSetup
from pct_tf.progress import notice
from pct_tf.report.result_types import Result
from pct_tf.report.results import read_result
from pct_tf.runs.basis import Basis, is_current
from pct_tf.runs.families import transformer_setup
from pct_tf.runs.summary import run_summary
from pct_tf.runs.trained import Trained
from pct_tf.storage import creating_folder, write_json, write_text
from pct_tf.training.runtime import start_tensorflow

# As a soft token's output bias, this leaves it no share of the distribution over words.
_NEVER = -1e4


def write_hugging_face(run: Trained, path: Path) -> Path:
    method = run.settings.method
    if method.is_lexical or run.folder.record().needs_class:
        network = "a network over word vectors" if method.is_lexical else f"a {method.class_name}"
        raise InputError(
            f"a {method.name} run is {network}, and transformers has no class for it. Use {option('to', 'savedmodel')}."
        )
    setup = transformer_setup(run.task, run.settings, run.folder.trained_model())
    soft_tokens = [setup.pretrained.tokenizer.piece(-1 - index) for index in range(setup.prompt.soft_tokens)]
    preprocessor = describe_preprocessor(setup, run.template_languages())
    manifest = describe(run) | {
        "templates": {code: str(setup.prompt.templates[code]) for code in preprocessor["templates"]},
        "strip_final_punctuation": setup.prompt.strip_final_punctuation,
        "label_words": [list(map(setup.pretrained.tokenizer.piece, own)) for own in setup.label_ids],
        "label_ids": list(map(list, setup.label_ids)),
        "soft_tokens": soft_tokens,
        "asking": preprocessor,
        # config.json has it too, so that the pipeline never joins one revision's weights with another's threshold.
        "export_id": uuid.uuid4().hex,
        "token_types": setup.pretrained.architecture.has_token_types,
        "token_match": _token_match(setup),
        "separator": "".join(map(setup.pretrained.tokenizer.piece, setup.pretrained.tokenizer.special.separator)),
        "answers": list(setup.answers),
        "search_layer": search_depth(setup.pretrained.config["num_hidden_layers"]),
        "read_out_layers": match_depths(setup.pretrained.config["num_hidden_layers"]) if method.reads_out else None,
    }
    results, origin = _current_results(run), run.folder.record().origin
    with creating_folder(path) as folder:
        weights = _weights(run, setup)
        save_file(weights, folder / WEIGHTS, metadata={"format": "pt"})
        config = _config(setup, len(weights[setup.pretrained.architecture.word_embeddings]))
        if needs_own_pipeline(manifest):
            # With this, transformers runs our pipeline or refuses, and never gives the bare weights' answers.
            kind = "AutoModelForMaskedLM" if setup.label_ids else "AutoModelForSequenceClassification"
            config["export_id"] = manifest["export_id"]
            config["custom_pipelines"] = {"text-classification": {"impl": "predict.PairPipeline", "pt": [kind]}}
        write_json(folder / CONFIG, config)
        _write_tokenizer(setup, soft_tokens, folder)
        write_predict_code(setup, "torch_predict", folder, clause_weights(run))
        write_json(folder / MANIFEST, manifest)
        write_text(
            folder / "README.md", model_card(manifest, method, run_summary(run.folder)["model"] or "", results, origin)
        )
        if method.reads_out:
            save_file(_read_out(setup), folder / READ_OUT)
        # safetensors lets only the owner read its files.
        for file in folder.glob("*.safetensors"):
            shutil.copymode(folder / CONFIG, file)
    return path


def _current_results(run: Trained) -> list[Result]:
    """Gather the scores of the run as it answers now, with its calibration and its threshold."""
    postprocessor, results = run.postprocessor(), []
    answering = (bool(postprocessor.offsets), postprocessor.threshold)
    bases: dict[Path, Basis] = {}
    for path in sorted(run.folder.evaluations.glob("[!.]*.json")):
        try:
            is_of_run = is_current(path, result := read_result(path), bases)
            if is_of_run and (bool(result["test"].get("calibrated")), result["test"].get("threshold")) == answering:
                results.append(result)
        except InputError as error:
            notice(f"the model card lacks a score: {error}")
    return results


def _token_match(setup: TransformerSetup) -> dict[str, Any] | None:
    if not setup.settings.match_share:
        return None
    fitted = setup.pretrained.has("token_match.share")
    return {
        "share": setup.pretrained.read("token_match.share").item() if fitted else setup.settings.match_share,
        "layer": match_depth(setup.pretrained.config["num_hidden_layers"]),
        **{name: setup.pretrained.read(f"token_match.{name}").tolist() for name in ("slopes", "intercepts")},
    }


def _read_out(setup: TransformerSetup) -> dict[str, np.ndarray]:
    weights = {name: setup.pretrained.read(f"read_out.{name}") for name in ("centre", "spread", "weight", "bias")}
    return weights | {"rarity": token_rarity(setup.pretrained)}


def _weights(run: Trained, setup: TransformerSetup) -> dict[str, np.ndarray]:
    stored, names = setup.pretrained, setup.pretrained.architecture
    head = (names.lm_head_prefix,) if setup.label_ids else names.classifier_layers
    weights = {name: stored.read(name) for name in stored.tensors if name.startswith((names.encoder_prefix, *head))}
    if setup.prompt.soft_tokens:
        # A trained soft prompt does not depend on the pair, so its vectors can be the embeddings of new tokens.
        model: Any = run.predictor().classifier.model
        vectors, words = model.soft_prompt.vectors().numpy(), stored.tokenizer.size
        for name, added in ((names.word_embeddings, vectors), (names.word_bias, np.full(len(vectors), _NEVER, "f4"))):
            weights[name] = np.concatenate([weights[name][:words], added])
    return weights


def _config(setup: TransformerSetup, vocabulary: int) -> dict[str, Any]:
    dropped = (
        "_name_or_path",
        "torch_dtype",
        "transformers_version",
        "id2label",
        "label2id",
        "legacy",
        "custom_pipelines",
        "export_id",
    )
    config = {key: value for key, value in setup.pretrained.config.items() if key not in dropped}
    prefix = setup.pretrained.architecture.class_prefix
    config |= {"architectures": [f"{prefix}ForMaskedLM"], "vocab_size": vocabulary, "dtype": "float32"}
    return config if setup.label_ids else classifier_config(config, setup.answers)


def _write_tokenizer(setup: TransformerSetup, soft_tokens: list[str], folder: Path) -> None:
    # transformers imports TensorFlow wherever it finds it.
    start_tensorflow()
    import transformers

    tokenizer_class = getattr(transformers, f"{setup.pretrained.architecture.class_prefix}TokenizerFast")
    tokenizer = setup.pretrained.tokenizer.for_transformers(tokenizer_class, folder)
    tokenizer.model_max_length = setup.settings.max_length
    added = [transformers.AddedToken(token, lstrip=True, special=True) for token in soft_tokens]
    tokenizer.add_tokens(added, special_tokens=True)
    tokenizer.save_pretrained(folder)
