"""All that is decided and checked about a run before TensorFlow starts."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pct_tf.data import training_data
from pct_tf.data.options import ReadOptions
from pct_tf.data.reader import read_pairs, read_with_task
from pct_tf.data.table import pair_keys
from pct_tf.data.training_data import TrainingData
from pct_tf.errors import DamagedFile, InputError, import_extra, option
from pct_tf.migrations import earlier_hashes
from pct_tf.own_task.read_out_setup import check_pair_counts
from pct_tf.progress import muted_notices
from pct_tf.runs.carry_over import Carried, settings_to_carry
from pct_tf.runs.families import origin_of, source_digests
from pct_tf.runs.folder import RunFolder, overwrite_option, task_hash
from pct_tf.runs.own_method import find_method
from pct_tf.runs.recipe import new_recipe, resumed_recipe
from pct_tf.runs.record import RunRecord
from pct_tf.runs.replacement import finish_replacement, staging_folder
from pct_tf.tasks import presets
from pct_tf.tasks.settings import FEWEST_CALIBRATION_PAIRS, Execution, Settings, field_names, from_mapping
from pct_tf.tasks.task import Task
from pct_tf.tasks.task_file import TaskSource, load_task
from pct_tf.training.detection import choose

# These choose a run's batches, first weights and learning rates. None of them is a constant of its training step.
_OUTSIDE_THE_STEP = {"seed", "shots", "max_train", "train_languages", "template_sampling", "recut_batches", "keep"}
_OUTSIDE_THE_STEP |= {"epochs", "learning_rate", "schedule", "warmup", "final_rate"}


@dataclass(frozen=True)
class RunPlan:
    # Where training writes, and its state when the plan was made.
    folder: RunFolder
    state: str
    # The run that is overwritten once this one is complete. `folder` is then a hidden one inside it.
    replaces: RunFolder | None
    task: Task
    preset: str | None
    settings: Settings
    execution: Execution
    # The run that this one goes on from.
    earlier: RunFolder | None
    # Either the user's pairs, or the folder of the task's benchmark.
    own_train: pd.DataFrame | None
    own_dev: pd.DataFrame | None
    data_dir: str | Path | None

    @property
    def step_key(self) -> str | None:
        """Runs with the same key can share one compiled training step. None for a run that shares with no other."""
        settings, method = self.settings, self.settings.method
        # A user's class may keep state outside its weights, and the others set parts of the model from their pairs.
        if method.class_name or method.is_lexical or method.reads_out or self.earlier or settings.schedule == "plateau":
            return None
        constants = {name: value for name, value in settings.to_json().items() if name not in _OUTSIDE_THE_STEP}
        return repr((task_hash(self.task, settings), constants, self.execution))

    def earlier_keys(self) -> np.ndarray | None:
        """A hash of each pair that the run which this one starts from was trained on."""
        start = self.earlier or (None if "://" in self.settings.model else RunFolder(self.settings.model))
        return start.training_keys() if start and start.has_record() else None

    def load_data(self) -> TrainingData:
        begun = {} if self.state == "new" else self.folder.record().data
        known = training_data.Known(self.earlier_keys(), begun.get("train_hash"))
        if self.own_train is not None:
            data = training_data.from_tables(self.task, self.settings, self.own_train, self.own_dev, known)
        else:
            data = training_data.from_benchmark(self.task, self.settings, self.data_dir or "", known)
        if self.settings.method.reads_out:
            held_out = [data.dev] if data.dev is not None and self.own_dev is None else []
            check_pair_counts(self.task.labels, [data.train, *held_out])
        return data

    def check_same_run(self, data: TrainingData | None) -> None:
        """Refuse a folder whose run has other settings, another task or, if `data` is given, other pairs."""
        folder, task, settings = self.folder, self.task, self.settings
        record, begun = folder.record(), folder.settings()
        before, now = begun.to_json(), settings.to_json()
        differences = [
            f"{name} is {before[name]!r} there and {now[name]!r} now" for name in now if before[name] != now[name]
        ]
        if self.preset != record.preset:
            differences.append(f"the preset is {record.preset} there and {self.preset} now")
        if begun.method.name == settings.method.name and not begun.method.is_same(settings.method):
            differences.append(f"own_method is {begun.method.to_record()} there and {settings.method.to_record()} now")
        elif begun.method.code and settings.method.code not in ("", begun.method.code):
            differences.append(f"the code of {settings.method.class_name} has changed")
        stored_task = record.task_hash
        with suppress(DamagedFile):
            stored_task = stored_task or task_hash(folder.task(), begun)
        if stored_task not in (None, task_hash(task, begun)):
            differences.append("the task differs")
        for split in ("train", "dev"):
            stored, table = record.data[f"{split}_hash"], getattr(data, split, None)
            if (
                data
                and stored != data.record[f"{split}_hash"]
                and (table is None or stored not in earlier_hashes(table))
            ):
                differences.append(f"the {split} pairs differ")
        if differences:
            raise InputError(
                f"{folder.path} holds another run: {'; '.join(differences)}. "
                f"Choose another {option('out')}, or replace that run with {overwrite_option()}."
            )

    def record(self, data: TrainingData, needs_class: bool, trained_templates: list[str] | None) -> RunRecord:
        """What run.json says of a run from its start."""
        return RunRecord(
            self.settings.to_json(),
            preset=self.preset,
            changed=presets.changed_settings(self.task, self.preset, self.settings),
            data=data.record,
            task_hash=task_hash(self.task, self.settings),
            origin=origin_of(self.settings, self.earlier),
            sources=source_digests(self.settings, self.earlier),
            own_method=self.settings.method.to_record(),
            needs_class=needs_class,
            trained_templates=trained_templates,
            labels=list(self.task.labels),
            columns=dict(self.task.columns),
        )

    def training_keys(self, data: TrainingData) -> np.ndarray:
        """A hash of every pair that the model will have been trained on, in any run that it comes from too."""
        before = self.earlier_keys()
        return pair_keys(data.train) if before is None else np.concatenate([before, pair_keys(data.train)])

    def settings_to_carry(self, data: TrainingData) -> Carried:
        """Read the calibration and threshold of the run that this one replaces, or whose weights it makes anew."""
        holds_out = self.own_train is not None and (data.dev is not None or not self.settings.epochs)
        calibrates = bool(self.settings.calibration_pairs) and self.data_dir is not None
        return settings_to_carry(
            self.replaces or self.folder, self.task, self.training_keys(data), holds_out, calibrates
        )

    def earlier_pairs(self, data: TrainingData) -> int:
        """Count the pairs that the earlier run learned from, and that this one is not given."""
        before = self.earlier.training_keys() if self.earlier else None
        return 0 if before is None else len(np.setdiff1d(before, pair_keys(pd.concat([data.train, data.dev]))))


def make_plan(task: TaskSource | None, out: str | Path, **arguments: Any) -> RunPlan:
    """Take the arguments of `pct_tf.train`: check them, read the user's pairs, and work out the settings."""
    train, dev, data_dir, preset = (arguments.pop(name, None) for name in ("train", "dev", "data_dir", "preset"))
    overwrite = bool(arguments.pop("overwrite", False))
    reading = arguments.pop("read_options", None) or ReadOptions()
    if (train is None) == (data_dir is None) or (dev is not None and train is None):
        raise InputError(
            f"give either {option('train', flag='--train FILE')}, with {option('dev', flag='--dev FILE')} "
            f"if you have one, or {option('data_dir', flag='--data-dir DIR')}."
        )
    presets.check_preset(preset)
    task, folder = None if task is None else load_task(task), RunFolder(out)
    finish_replacement(folder)
    folder.check_usable()
    execution, overrides = _split_options(arguments)
    earlier = RunFolder(overrides["continue_from"]) if "continue_from" in overrides else None
    task, own_train = _task_and_pairs(task or (earlier.task() if earlier else None), train, reading)
    own_dev = None if dev is None else read_pairs(dev, task, reading)

    if earlier and earlier.task().labels != task.labels:
        raise InputError(f"{earlier.path} has the labels {earlier.task().labels}, and the task has {task.labels}.")
    if overwrite and earlier and earlier.path.resolve() == folder.path.resolve():
        raise InputError(f"a run cannot overwrite the one that it goes on from. Choose another {option('out')}.")

    def plan_in(target: RunFolder, state: str) -> RunPlan:
        if state != "new" and target.record().is_imported:
            raise InputError(
                f"{target.path} holds an imported model. Choose another {option('out')}, and go on from this one with "
                f"{option('continue_from', str(target.path), flag=f'--from {target.path}')}."
            )
        if state == "new" or target is not folder:  # only the very command that began an overwrite may finish it
            chosen, settings = new_recipe(task, preset, overrides, own_train, own_dev, earlier)
        else:
            chosen, settings = resumed_recipe(target, preset, overrides)
        if data_dir is not None and state == "new" and 0 < settings.calibration_pairs < FEWEST_CALIBRATION_PAIRS:
            raise InputError(f"{option('calibration_pairs')} must be 0, or {FEWEST_CALIBRATION_PAIRS} or more.")
        if state != "trained" and settings.method.class_name and not settings.method.model:
            raise InputError(f"to train with {settings.method.summary}, pass it as {option('method')}.")
        # A run that went on from another starts from that one's weights, also when it is resumed.
        start = RunFolder(settings.continue_from) if settings.continue_from else None
        replaces = None if target is folder else folder
        return RunPlan(target, state, replaces, task, chosen, settings, execution, start, own_train, own_dev, data_dir)

    staged = staging_folder(folder)
    # An overwrite that was interrupted is resumed by the command that began it.
    with suppress(InputError), muted_notices():
        if (state := staged.state()) in ("training", "trained"):
            plan = plan_in(staged, state)
            plan.check_same_run(plan.load_data())
            return plan
    return plan_in(staged, "new") if overwrite and folder.has_record() else plan_in(folder, folder.state())


def _task_and_pairs(task: Task | None, train: Any, reading: ReadOptions) -> tuple[Task, pd.DataFrame | None]:
    if train is not None:
        return read_with_task(train, task, reading)[::-1]
    if task is None:
        raise InputError(f"{option('data_dir')} holds a task's benchmark. Name the task: {option('task', 'xnli')}.")
    return task, None


def _split_options(options: Mapping[str, Any]) -> tuple[Execution, dict[str, Any]]:
    """The execution, checked against this machine, and the options that are left, which override the preset."""
    given = {name: value for name, value in options.items() if value is not None}
    execution = from_mapping(Execution, {name: given.pop(name) for name in field_names(Execution) if name in given})
    choose(execution.strategy)
    if execution.tensorboard:
        import_extra("tensorboard", "tensorboard")
    if "method" in given:
        given["method"] = find_method(given["method"], execution.strategy)
    return execution, given
