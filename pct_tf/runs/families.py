"""Choosing the family that a run's method belongs to, and the checkpoint that it starts from."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pct_tf.backbone.pretrained import read_config
from pct_tf.documents.search_setup import with_search
from pct_tf.errors import InputError, option
from pct_tf.own_task.read_out_setup import make_nli_setup
from pct_tf.pct.questions import TransformerSetup, make_setup
from pct_tf.progress import notice
from pct_tf.runs.folder import RunFolder
from pct_tf.runs.model_files import files_digest
from pct_tf.tasks.settings import DEFAULT_MODEL, Settings
from pct_tf.tasks.task import Task
from pct_tf.training.classifier import Classifier
from pct_tf.word_vectors.stored import find_table


def prepare_classifier(task: Task, settings: Settings, trained: Path | None) -> Callable[[], Classifier]:
    """Check all that can be checked without TensorFlow, and return a function that builds the classifier.

    `trained` is a folder that `Classifier.save` wrote; without it, the classifier starts from what `settings` name.
    """
    if settings.method.is_lexical:
        make_table, weights = find_table(task, settings, trained)

        def build_lexical() -> Classifier:
            from pct_tf.word_vectors.vector_classifier import LexicalClassifier

            return LexicalClassifier(task, settings, make_table(), weights)

        return build_lexical
    setup = transformer_setup(task, settings, trained)
    if trained:
        setup.pretrained.start_reading()
    if settings.method.has_mask and not trained and not setup.pretrained.has_trained_lm_head():
        untrained = f"the masked-LM head of {settings.model} seems untrained, so the label words mean nothing to it"
        way_out = f"Use a masked LM such as {DEFAULT_MODEL}, or {option('method', 'ft')}."
        if settings.shots or settings.freeze_embeddings:
            raise InputError(f"{untrained}, and a few-shot recipe cannot teach them. {way_out}")
        notice(f"{untrained}, and it will need many pairs. {way_out}")

    def build_transformer() -> Classifier:
        from pct_tf.runs.transformer_classifier import TransformerClassifier

        return TransformerClassifier(setup, is_trained=trained is not None)

    return build_transformer


def transformer_setup(task: Task, settings: Settings, trained: Path | None) -> TransformerSetup:
    # A run's model/ folder is itself a checkpoint, and loads as a pretrained one does.
    model = trained or checkpoint_of(settings.model)
    if not settings.method.reads_out:
        return with_search(make_setup(task, settings, model))
    base = None if trained else _run_at(settings.model)
    cloze = make_setup(base.task(), base.settings(), model) if base and base.settings().method.has_mask else None
    return with_search(make_nli_setup(task, settings, model, cloze, is_trained=trained is not None))


def checkpoint_of(model: str) -> str | Path:
    """The folder or the hub name that holds the weights of `--model`, which may be a run."""
    run = _run_at(model)
    return run.trained_model() if run else model


def origin_of(settings: Settings, earlier: RunFolder | None) -> dict[str, Any] | None:
    """What a run records of the trained classifier that it starts from, if there is one."""
    if settings.method.is_lexical:
        return None
    if before := earlier or _run_at(settings.model):
        origin = before.record().origin or (None if earlier else {"model": before.path.resolve().name})
        return origin and {**origin, "imported": False}
    is_classifier = any("Classification" in name for name in read_config(settings.model).get("architectures") or ())
    return (
        {"model": public_name(settings.model), "imported": False}
        if is_classifier or settings.method.reads_out
        else None
    )


def source_digests(settings: Settings, earlier: RunFolder | None) -> dict[str, str]:
    """Digest a local model or folder of vectors, since results know a folder only by its last name."""
    if earlier:
        return earlier.record().sources
    name = "vectors" if settings.method.is_lexical and settings.vectors else "model"
    folder = Path(settings.vectors or "" if name == "vectors" else checkpoint_of(settings.model))
    patterns = ("*.vec*",) if name == "vectors" else ("*.safetensors", "*.model")
    files = [folder] if folder.is_file() else sorted(path for pattern in patterns for path in folder.glob(pattern))
    return {name: files_digest(files)} if files else {}


def public_name(model: str) -> str:
    """A hub name, or of a folder only its last name, since results get published."""
    is_on_hub = re.fullmatch(r"\w[\w.-]*/[\w.-]+(@.+)?", model) and not Path(model).exists()
    return model if is_on_hub else Path(model).resolve().name


def _run_at(model: str) -> RunFolder | None:
    if "://" in model or not (run := RunFolder(model)).has_record():
        return None
    if run.settings().method.is_lexical or run.record().needs_class:
        raise InputError(f"{model} is a run of {run.settings().method.summary}, which no other run can start from.")
    return run
