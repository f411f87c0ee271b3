"""`import_model`: a trained model as a run. For a classifier on disk, that takes no TensorFlow."""

import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from safetensors.numpy import save_file

from pct_tf.backbone.pretrained import CONFIG, WEIGHTS, Pretrained, classifier_config
from pct_tf.errors import InputError, option
from pct_tf.own_task.read_out_setup import READ_OUT
from pct_tf.pct.questions import make_setup
from pct_tf.pct.saving import read_saved
from pct_tf.progress import notice
from pct_tf.runs.carry_over import settings_to_carry
from pct_tf.runs.families import public_name
from pct_tf.runs.folder import RunFolder, task_hash
from pct_tf.runs.own_method import find_method
from pct_tf.runs.record import RunRecord
from pct_tf.runs.replacement import finish_replacement, replacing_run
from pct_tf.runs.run import Run, load
from pct_tf.runs.trained import Trained
from pct_tf.storage import write_json
from pct_tf.tasks.method import Method
from pct_tf.tasks.presets import IMPORTED
from pct_tf.tasks.settings import Settings, from_mapping
from pct_tf.tasks.task import Task
from pct_tf.tasks.task_file import load_task
from pct_tf.training.strategy import load_tensorflow_for_any_strategy

if TYPE_CHECKING:
    from pct_tf.pct.model import PCTModel

# Some models have 8,194 positions. A row of that width would take gigabytes.
_LONGEST_BY_DEFAULT = 512


def import_model(
    model: "str | Path | PCTModel",
    *,
    out: str | Path,
    labels: Sequence[str] | None = None,
    max_length: int | None = None,
    search: bool = True,
    overwrite: bool = False,
) -> Run:
    """Make a run of a `PCTModel`, or of a sequence classifier from a folder or the hub.

    `labels` rename a classifier's own, in their order. Without `search`, a long premise is cut.
    """
    folder = RunFolder(out)
    finish_replacement(folder)
    folder.check_usable()
    if not isinstance(model, str | Path) or read_saved(model):
        if labels is not None or max_length is not None:
            raise InputError(f"a PCTModel brings its own {option('labels')} and {option('max_length')}.")
        return _import_keras_model(model, folder, overwrite)
    pretrained = _locate_classifier(str(model))
    task, rows = _task(pretrained, labels.split(",") if isinstance(labels, str) else labels)
    usual = min(pretrained.architecture.max_length(pretrained.config), _LONGEST_BY_DEFAULT)
    settings = from_mapping(
        Settings,
        {**IMPORTED, "model": str(model), "search": search, "max_length": usual if max_length is None else max_length},
    )
    make_setup(task, settings, pretrained)
    record = RunRecord(
        settings.to_json(),
        data={"source": None, "train_rows": 0},
        task_hash=task_hash(task, settings),
        origin={"model": public_name(str(model)), "imported": True},
    )
    with folder.locked():
        weights = _weights(pretrained, rows)
        if not overwrite and folder.state() != "new":
            stored = folder.record()
            if (folder.settings(), stored.origin, stored.task_hash) != (settings, record.origin, record.task_hash):
                raise _taken(folder)
            if folder.state() == "trained":
                _check_unchanged(folder, pretrained, weights)
                notice(f"{folder.path} already holds this model.")
                return load(folder.path)

        def write(target: Path) -> None:
            write_json(target / CONFIG, classifier_config(pretrained.config, task.labels))
            pretrained.tokenizer.save(target)
            save_file(weights, target / WEIGHTS, metadata={"format": "pt"})

        _store(folder, overwrite, task, record, np.zeros(0, np.uint64), write)
    return load(folder.path)


def _import_keras_model(model: "str | Path | PCTModel", folder: RunFolder, overwrite: bool) -> Run:
    load_tensorflow_for_any_strategy()
    from pct_tf.pct.model import PCTModel
    from pct_tf.runs.subclass import as_run

    if isinstance(model, str | Path):
        model = PCTModel.from_pretrained(model)
    if not isinstance(model, PCTModel):
        raise InputError(f"import_model takes a PCTModel, a folder or a hub name, and not a {type(model).__name__}.")
    setup, needs_class = as_run(model)
    method = find_method(setup.settings.method, "auto")
    asks_once = model.view_count == 1 and len(setup.prompt.templates) > 1
    record = RunRecord(
        setup.settings.to_json(),
        data={"source": None, "train_rows": len(model.trained_pairs)},
        task_hash=task_hash(setup.task, setup.settings),
        own_method=method.to_record(),
        needs_class=needs_class,
        trained_templates=[setup.task.source_language] if asks_once else None,
        by_hand=True,
    )
    write = partial(model.write_checkpoint, config=setup.pretrained.config, tokenizer=setup.pretrained.tokenizer)
    with folder.locked():
        if not overwrite and folder.state() != "new":
            raise _taken(folder)
        _store(folder, overwrite, setup.task, record, model.trained_pairs, write, method)
    return load(folder.path, method=method)


def _locate_classifier(model: str) -> Pretrained:
    if "://" not in model and RunFolder(model).has_record():
        raise InputError(f"{model} is already a run. Use it as it is.")
    pretrained = Pretrained.locate(model)
    if "read_out.weight" in pretrained.tensors or Path(model, READ_OUT).is_file():
        raise InputError(
            f"{model} comes from a run of the method nli, and alone gives other labels than that run. Use the run."
        )
    return pretrained


def _check_unchanged(folder: RunFolder, source: Pretrained, weights: dict[str, np.ndarray]) -> None:
    stored = Pretrained.locate(folder.model)
    if not (
        stored.config == classifier_config(source.config, stored.labels)
        and stored.tokenizer.files() == source.tokenizer.files()
        and all(np.array_equal(stored.read(key), values) for key, values in weights.items())
    ):
        raise InputError(
            f"{source.name} has changed since it was imported into {folder.path}. Choose another {option('out')}, "
            f"or pass {option('overwrite', True)}."
        )


def _taken(folder: RunFolder) -> InputError:
    return InputError(
        f"{folder.path} holds another run. Choose another {option('out')}, or pass {option('overwrite', True)}."
    )


def _store(
    folder: RunFolder,
    overwrite: bool,
    task: Task,
    record: RunRecord,
    keys: np.ndarray,
    write: Callable[[Path], object],
    method: Method | None = None,
) -> None:
    carried = settings_to_carry(folder, task, keys) if (replaces := overwrite and folder.has_record()) else None
    with replacing_run(folder) if replaces else nullcontext(folder) as target:
        target.begin(task, replace(record, labels=list(task.labels)), keys)
        target.store_model(write)
        if carried:
            carried.apply(Trained(target.path, "auto", method))


def _task(pretrained: Pretrained, given: Sequence[str] | None) -> tuple[Task, list[int]]:
    """The task, which is XNLI's if the labels are, and for each of its labels the classifier's row."""
    name, own = pretrained.name, pretrained.labels
    if not own:
        raise InputError(f"{name} has no classifier's head, so there is nothing to import. Train it with `pct train`.")
    if len(own) < 2 or pretrained.config.get("problem_type") not in (None, "single_label_classification"):
        raise InputError(
            f"{name} gives scores, and not one label of several. Train on your labels with {option('model', name)}."
        )
    labels = [label.strip() for label in given or own]
    if len(labels) != len(own):
        raise InputError(f"{name} has {len(own)} labels, and {option('labels')} names {len(labels)}.")
    if not given and all(re.fullmatch(r"LABEL_\d+", label) for label in own):
        notice(f"{name} does not name its labels. See its card for their order, and name them with {option('labels')}.")
    xnli, folded = load_task("xnli"), [label.casefold() for label in labels]
    if sorted(folded) == sorted(xnli.labels):
        return xnli, list(map(folded.index, xnli.labels))
    return load_task({"name": "pairs", "labels": labels}), list(range(len(labels)))


def _weights(pretrained: Pretrained, rows: list[int]) -> dict[str, np.ndarray]:
    names = pretrained.architecture
    encoder = [key for key in names.tensor_shapes(pretrained.config) if key.startswith(names.encoder_prefix)]
    inner, outer = ([f"{layer}.weight", f"{layer}.bias"] for layer in names.classifier_layers)
    return {key: pretrained.read(key) for key in encoder + inner} | {key: pretrained.read(key)[rows] for key in outer}
