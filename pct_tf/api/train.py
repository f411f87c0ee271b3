"""`train`: check everything that can be checked quickly, then start TensorFlow and fill a run folder."""

import dataclasses
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from pct_tf.api.run import Run
from pct_tf.corpus import training_data
from pct_tf.corpus.training_data import TrainingData
from pct_tf.devices.detection import choose, worker_index
from pct_tf.devices.runtime import library_versions, peak_memory_gb
from pct_tf.devices.strategy import start_devices
from pct_tf.errors import InputError, import_extra
from pct_tf.models.classifier import Classifier
from pct_tf.pairs import ReadOptions, pair_keys, read_pairs
from pct_tf.progress import notice
from pct_tf.run.families import prepare_classifier
from pct_tf.run.folder import RunFolder
from pct_tf.run.trained import Trained
from pct_tf.settings import presets
from pct_tf.settings.settings import Execution, Settings, field_names, from_mapping
from pct_tf.storage import PARTIAL_PREFIX, remove_folder, replacing_folder
from pct_tf.tasks import Task, load_task


def train(
    task: str | Path | Task,
    *,
    out: str | Path,
    train: Any = None,
    dev: Any = None,
    data_dir: str | Path | None = None,
    preset: str | None = None,
    read_options: ReadOptions | None = None,
    **options: Any,
) -> Run:
    """Train into the folder `out`, or resume there, and return the run. A finished run is returned as it is.

    Give `train` (and perhaps `dev`) as a path, DataFrame, list of dicts or Hugging Face dataset, or give `data_dir`
    for the task's benchmark. `options` are the flags of `pct train` with underscores, and override the preset.
    """
    if (train is None) == (data_dir is None) or (dev is not None and train is None):
        raise InputError("give either --train FILE, with --dev FILE if you have one, or --data-dir DIR.")
    presets.check_preset(preset)
    task, folder = load_task(task), RunFolder(out)
    folder.check_usable()
    overrides = {name: value for name, value in options.items() if value is not None}
    execution = from_mapping(
        Execution, {name: overrides.pop(name) for name in field_names(Execution) if name in overrides}
    )
    choose(execution.strategy)
    if execution.tensorboard:
        import_extra("tensorboard", "tensorboard")

    reading = read_options or ReadOptions()
    own_train, own_dev = (None if pairs is None else read_pairs(pairs, task, reading) for pairs in (train, dev))
    earlier = RunFolder(overrides["continue_from"]) if "continue_from" in overrides else None
    if earlier and earlier.task().labels != task.labels:
        raise InputError(f"{earlier.path} has the labels {earlier.task().labels}, and the task has {task.labels}.")
    if preset is None and earlier is None:
        preset = presets.default_preset(task, overrides, None if own_train is None else len(own_train))
        notice(f"no preset was named, so this run uses {preset}.")
    settings = presets.resolve(task, preset, overrides, earlier.settings() if earlier else None)
    folder.check_same(task, settings)

    finished = folder.record_file.exists() and folder.record()["state"] == "trained"
    build = None if finished else prepare_classifier(task, settings, earlier.trained_model() if earlier else None)
    if own_train is not None:
        data = training_data.from_tables(task, settings, own_train, own_dev)
    else:
        data = training_data.from_benchmark(task, settings, data_dir or "")
    folder.check_same(task, settings, data.record)

    if build is None:
        notice(f"{folder.path} is already trained.")
        run = Run(Trained(folder.path, execution.strategy))
    else:
        preset = preset or (earlier.record()["preset"] if earlier else None)
        run = _fit(folder, task, preset, settings, execution, data, build)
    if settings.calibration_pairs and data_dir is not None and not folder.calibration.exists():
        run.calibrate(data_dir=data_dir, sample=settings.calibration_pairs)
    return run


def _fit(
    folder: RunFolder,
    task: Task,
    preset: str | None,
    settings: Settings,
    execution: Execution,
    data: TrainingData,
    build: Callable[[], Classifier],
) -> Run:
    is_chief = execution.strategy != "multi-worker" or worker_index() == 0
    with folder.locked() if is_chief else nullcontext():
        devices = start_devices(execution.strategy)
        from pct_tf.run.predictor import Predictor
        from pct_tf.training.loop import Trainer

        with devices.strategy.scope():
            classifier = build()
        predictor = Predictor(classifier, devices)
        if is_chief:
            folder.check_same(task, settings, data.record)
            record = {
                "preset": preset,
                "settings": settings.to_json(),
                "changed": presets.changed_settings(task, preset, settings),
                "data": data.record,
            }
            folder.begin(task, record, pair_keys(data.train))
            for leftover in folder.path.glob(f"{PARTIAL_PREFIX}*"):
                remove_folder(leftover)
        notice(f"training {settings.method} on {len(data.train):,} pairs, on {devices.hardware}.")
        progress = Trainer(predictor, data, settings, execution, devices, folder).fit()
        # The optimizer's state is twice the size of the model, and is no longer needed.
        classifier.model.optimizer = None
        classifier.announce()
        kept = next(row for row in progress.history if row["step"] == (progress.best_step or progress.step))
        if kept.get("dev_labels_used") == 1 and data.record["dev_rows"] > 1:
            notice(
                "the model answers the same label for every dev pair, so it has learned nothing useful. "
                "Try more epochs or pairs, or a lower learning rate."
            )
        if is_chief:
            with replacing_folder(folder.model) as partial:
                classifier.save(partial)
            folder.write_history(progress.history)
            folder.update(
                state="trained",
                kept_epoch=round(kept["epoch"]),
                dev_accuracy=kept.get("dev_accuracy"),
                train_seconds=round(progress.seconds, 1),
                peak_memory_gb=round(max(progress.peak_memory_gb, peak_memory_gb()), 2),
                hardware=devices.hardware,
                replicas=devices.replicas,
                execution=dataclasses.asdict(execution),
                versions=library_versions(),
            )
            remove_folder(folder.checkpoints)
    if devices.kind == "multi-worker":
        # The others wait here for the chief's files, and then load the weights that it kept.
        devices.any_worker(False)
        return Run(Trained(folder.path, execution.strategy))
    return Run(Trained(folder.path, execution.strategy, predictor))
