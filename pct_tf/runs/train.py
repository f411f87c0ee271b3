"""`train`: all the steps of a run, from its arguments to its saved weights."""

import dataclasses
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pct_tf.data.options import ReadOptions
from pct_tf.data.training_data import TrainingData
from pct_tf.errors import DamagedFile, InputError, option
from pct_tf.pct.questions import in_templates
from pct_tf.progress import notice
from pct_tf.report.verdict import describe_validation
from pct_tf.runs.carry_over import Carried
from pct_tf.runs.families import prepare_classifier
from pct_tf.runs.plan import RunPlan, make_plan
from pct_tf.runs.replacement import replacing_run
from pct_tf.runs.run import Run
from pct_tf.runs.trained import Trained
from pct_tf.runs.validation import announce_doubts, read_validation, write_validation
from pct_tf.storage import remove_folder
from pct_tf.tasks.settings import Execution
from pct_tf.tasks.task_file import TaskSource
from pct_tf.training.checkpoints import Progress
from pct_tf.training.classifier import Classifier, HeldOut
from pct_tf.training.detection import check_precision, is_chief
from pct_tf.training.memory import within_memory
from pct_tf.training.runtime import library_versions, peak_memory_gb
from pct_tf.training.strategy import Devices, start_devices

if TYPE_CHECKING:
    from pct_tf.training.compiled import CompiledModel
    from pct_tf.training.predictor import Predictor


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
    `method` may be your own `Method`. With `overwrite`, the new run replaces the one in `out` at its end, and takes
    over its calibration and threshold.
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

    if build_classifier or plan.replaces:
        predictor, carried = _fit_and_replace(plan, data, build_classifier)
    else:
        predictor, carried = None, None
        folder.mend(plan.task, lambda: plan.training_keys(data))
        notice(f"{folder.path} is already trained.")

    trained = Trained(folder.path, plan.execution.strategy, settings.method, predictor)
    run, is_stale = Run(trained), False
    with suppress(DamagedFile):
        is_stale = bool(trained.stale_languages())
    if is_stale:  # its lost weights were made anew, and differ
        with trained.changing() if trained.is_chief else nullcontext():
            (carried := plan.settings_to_carry(data)).apply(trained)
    lacks_offsets = (is_stale or not folder.calibration.exists()) and not (carried and carried.aims)
    if settings.calibration_pairs and data_dir is not None and lacks_offsets:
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


def _fit_and_replace(
    plan: RunPlan, data: TrainingData, build_classifier: Callable[[], Classifier] | None
) -> "tuple[Predictor | None, Carried | None]":
    """Train under the run's lock. A run that is overwritten gives its calibration and threshold to the new one."""
    strategy = plan.execution.strategy
    with _writing(plan) if is_chief(strategy) else nullcontext():
        carried = plan.settings_to_carry(data) if plan.replaces else None
        predictor = _fit(plan, data, build_classifier) if build_classifier else None
        if carried:
            carried.apply(Trained(plan.folder.path, strategy, plan.settings.method, predictor))
            start_devices(strategy).any_worker(False)
    start_devices(strategy).any_worker(False)  # other workers wait until the run is in its place
    return predictor, carried


def _fit(plan: RunPlan, data: TrainingData, build_classifier: Callable[[], Classifier]) -> "Predictor | None":
    """Train to the end and store the weights. Returns the trained model, if this process holds it."""
    folder, settings, execution = plan.folder, plan.settings, plan.execution
    writes = is_chief(execution.strategy)
    if plan.state == "no weights":
        notice(f"{folder.path} was trained, but its weights were dropped or are not whole, so it is trained again.")
    for name in ("calibration", "threshold") if plan.earlier else ():
        if getattr(plan.earlier, name).exists():
            notice(f"the {name} of {settings.continue_from} fits only its own weights, and stays with that run.")
    with ExitStack() as stack:
        devices = start_devices(execution.strategy)
        # These import TensorFlow, which start_devices must be the first to do.
        from pct_tf.runs.shared_model import model_for_run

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
            progress, cross_validated = _train_model(plan, data, compiled, execution)
            progress.seconds = progress.seconds or time.monotonic() - started
            held_out = None if settings.epochs else cross_validated
            if data.dev is not None and progress.kept_logits:
                held_out = HeldOut(data.dev, np.array(progress.kept_logits))
            if writes and plan.own_train is not None and held_out:
                chose_epoch = settings.keep == "best" and progress.step > 0
                write_validation(folder, held_out, data.train, plan.task.labels, chose_epoch, plan.earlier_keys())
            if cross_validated:
                announce_doubts(cross_validated, plan.task.labels)
            if writes:
                _finish(dataclasses.replace(plan, execution=execution), classifier, progress, devices)
        except BaseException:
            if plan.replaces:
                notice(f"{plan.replaces.path} still holds the old run. The same command resumes the new one.")
            raise
    if devices.kind == "multi-worker":
        # The others wait here for the first one's files, and will load the weights that it kept.
        devices.any_worker(False)
        return None
    return predictor


def _train_model(
    plan: RunPlan, data: TrainingData, compiled: "CompiledModel", execution: Execution
) -> tuple[Progress, HeldOut | None]:
    """Fit any read-out, and then run the training loop. Also gives the read-out's cross-validated answers."""
    from pct_tf.own_task.read_out_training import choose_order, needs_fine_tuning, prefit
    from pct_tf.own_task.token_match import refit_match
    from pct_tf.training.loop import Trainer

    settings, predictor = plan.settings, compiled.predictor
    # Both are decided by the first weights, before any checkpoint's, so that a resumed run decides alike.
    if settings.method.reads_out:
        choose_order(predictor, data.train)
    pairs = predictor.training_pairs(data.train) if settings.epochs else None
    trainer = Trainer(
        compiled, data, settings, execution, plan.folder, partial(refit_match, predictor, data.train, settings)
    )
    if not settings.method.reads_out or trainer.progress.step:
        return trainer.fit(pairs), None
    cross_validated = prefit(predictor, data.train, plan.earlier_pairs(data))
    return trainer.fit(
        pairs if needs_fine_tuning(cross_validated, settings) else None, scores_start=True
    ), cross_validated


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
