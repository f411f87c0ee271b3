"""`train`: all the steps of a run, from its arguments to its saved weights."""

import dataclasses
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pct_tf.analysis.verdict import describe_validation
from pct_tf.api.run import Run
from pct_tf.cloze.sampling import in_templates
from pct_tf.corpus.training_data import TrainingData
from pct_tf.devices.detection import check_precision, is_chief
from pct_tf.devices.runtime import library_versions, peak_memory_gb
from pct_tf.devices.strategy import Devices, start_devices
from pct_tf.errors import InputError, option
from pct_tf.models.classifier import Classifier
from pct_tf.pairs import ReadOptions
from pct_tf.progress import notice
from pct_tf.run.families import prepare_classifier
from pct_tf.run.replacement import replacing_run
from pct_tf.run.trained import Trained
from pct_tf.run.validation_file import announce_doubts, read_validation, write_validation
from pct_tf.storage import remove_folder
from pct_tf.tasks import TaskSource
from pct_tf.training.checkpoints import Progress
from pct_tf.training.fitting_memory import within_memory
from pct_tf.training.plan import RunPlan, make_plan

if TYPE_CHECKING:
    from pct_tf.run.predictor import Predictor


def train(
    task: TaskSource | None = None,
    *,
    out: str | Path,
    train: Any = None,
    dev: Any = None,
    data_dir: str | Path | None = None,
    preset: str | None = None,
    read_options: ReadOptions | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Run:
    """Train into the folder `out`, or resume there, and return the run. A finished run is returned as it is.

    Give `train` (and perhaps `dev`) as a path, DataFrame, list of dicts or Hugging Face dataset, or give `data_dir`
    for the task's benchmark. With no `task`, the labels are those of `train`, and training starts from an NLI model.
    `options` are the flags of `pct train` with underscores, and override the preset.
    `method` may be your own `Method`. With `overwrite`, training starts anew, and replaces the run in `out` at its end.
    """
    # All that can go wrong without TensorFlow is checked first, so that a mistake is reported before a wait.
    sources = {"train": train, "dev": dev, "data_dir": data_dir, "read_options": read_options}
    plan = make_plan(task, out, preset=preset, overwrite=overwrite, **sources, **options)
    folder, settings = plan.replaces or plan.folder, plan.settings
    build_classifier = None
    if plan.state != "trained":
        check_precision(plan.execution.strategy, settings.precision)
        build_classifier = prepare_classifier(
            plan.task, settings, plan.earlier.trained_model() if plan.earlier else None
        )
    data = plan.load_data()
    if plan.state != "new":
        plan.check_same_run(data)

    if build_classifier:
        predictor = _fit(plan, data, build_classifier)
    else:
        predictor = None
        folder.mend(plan.task, lambda: plan.training_keys(data))
        notice(f"{folder.path} is already trained.")

    run = Run(Trained(folder.path, plan.execution.strategy, settings.method, predictor))
    if settings.calibration_pairs and data_dir is not None and (build_classifier or not folder.calibration.exists()):
        # A run that was trained again still holds the offsets of its lost weights.
        run.calibrate(data_dir=data_dir, sample=settings.calibration_pairs, replace=True)
    if validation := read_validation(folder):
        for sentence in describe_validation(validation):
            notice(sentence)
    elif plan.own_train is not None and build_classifier:
        notice(
            "no pairs were held out, so nothing shows whether this model is any good. Evaluate it on other pairs, "
            f"or train with {option('dev_share', 0.2)}."
        )
    return run


def _fit(plan: RunPlan, data: TrainingData, build_classifier: Callable[[], Classifier]) -> "Predictor | None":
    """Train to the end and store the weights. Returns the trained model, if this process holds it."""
    folder, settings, execution = plan.folder, plan.settings, plan.execution
    writes = is_chief(execution.strategy)
    if plan.state == "no weights":
        notice(f"{folder.path} was trained, but its weights were dropped or are not whole, so it is trained again.")
    if plan.earlier and plan.earlier.calibration.exists():
        notice(
            f"the calibration of {plan.earlier.path} fits only its own weights. Calibrate this run once it is trained."
        )
    if plan.earlier and plan.earlier.threshold.exists():
        notice(f"the threshold of {plan.earlier.path} fits only its own weights. Set this run's once it is trained.")
    with _writing(plan) if writes else nullcontext(), ExitStack() as stack:
        devices = start_devices(execution.strategy)
        # These import TensorFlow, which start_devices must be the first to do.
        from pct_tf.training.compiled import model_for_run
        from pct_tf.training.loop import Trainer

        compiled = model_for_run(plan, build_classifier, devices)
        predictor, classifier = compiled.predictor, compiled.predictor.classifier
        on_cpu = devices.kind == "cpu" and devices.replicas == 1
        execution = stack.enter_context(within_memory(classifier, data.train, settings, execution, on_cpu))
        templates = _trained_templates(plan, classifier, data)
        if writes:
            folder.begin(plan.task, plan.record(data, classifier.needs_class, templates), plan.training_keys(data))
        if data.dev is not None:
            data = dataclasses.replace(data, dev=in_templates(data.dev, templates))
        devices.any_worker(False)  # the others wait for the folder
        notice(f"training {settings.method.name} on {len(data.train):,} pairs, on {devices.hardware}.")
        try:
            started = time.monotonic()
            trainer = Trainer(compiled, data, settings, execution, folder, plan.earlier_pairs(data))
            progress = trainer.fit()
            progress.seconds = progress.seconds or time.monotonic() - started
            if writes and plan.own_train is not None and (held_out := trainer.held_out()):
                chose_epoch = settings.keep == "best" and progress.step > 0
                write_validation(folder, held_out, data.train, plan.task.labels, chose_epoch, plan.earlier_keys())
            if trainer.cross_validated:
                announce_doubts(trainer.cross_validated, plan.task.labels)
            if writes:
                _finish(dataclasses.replace(plan, execution=execution), classifier, progress, devices)
        except BaseException:
            if plan.replaces:
                notice(
                    f"{plan.replaces.path} still holds the old run. To resume, leave out {option('overwrite', True)}."
                )
            raise
    if devices.kind == "multi-worker":
        # The others wait here for the first one's files, and will load the weights that it kept.
        devices.any_worker(False)
        return None
    return predictor


def _trained_templates(plan: RunPlan, classifier: Any, data: TrainingData) -> list[str] | None:
    """Find the templates that a user's method trains in, here or in the run that it goes on from. None for all."""
    method = plan.settings.method
    if not (method.class_name and method.cross_lingual):
        return None
    own = classifier.templates_in_training(data.train)
    earlier = plan.earlier.record().trained_templates if plan.earlier else []
    return None if own is None or earlier is None else list(dict.fromkeys([*earlier, *own]))


@contextmanager
def _writing(plan: RunPlan) -> Iterator[None]:
    """Hold the run's lock and, if the block succeeds, replace the run that is to be overwritten."""
    with (plan.replaces or plan.folder).locked():
        if not plan.replaces and plan.folder.state() != plan.state:
            raise InputError(f"another process has just written to {plan.folder.path}. Try again.")
        with replacing_run(plan.replaces, resume=plan.state != "new") if plan.replaces else nullcontext():
            yield


def _finish(plan: RunPlan, classifier: Classifier, progress: Progress, devices: Devices) -> None:
    """Store the weights, mark the run as trained, and only then remove its checkpoints."""
    folder = plan.folder
    try:
        folder.write_history(progress.history)
        folder.update(
            kept_epoch=round(progress.kept_row["epoch"]),
            dev_accuracy=progress.kept_row.get("dev_accuracy"),
            train_seconds=round(progress.seconds, 1),
            peak_memory_gb=round(max(progress.peak_memory_gb, peak_memory_gb()), 2),
            hardware=devices.hardware,
            replicas=devices.replicas,
            execution=dataclasses.asdict(plan.execution),
            versions=library_versions(),
        )
        folder.store_model(classifier.save)
    except InputError as error:
        if not progress.step:
            raise
        raise InputError(f"{error} The trained weights are kept in {folder.checkpoints}.") from error
    remove_folder(folder.checkpoints)
