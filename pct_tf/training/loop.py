"""The training loop: steps, history, dev scores and checkpoints."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Protocol

import numpy as np
import pandas as pd
import tensorflow as tf
from scipy.special import log_softmax

from pct_tf.data.training_data import TrainingData
from pct_tf.errors import InputError, option
from pct_tf.progress import notice, progress_bar
from pct_tf.tasks.settings import Execution, Settings
from pct_tf.training.batching import balancing_weights, batch_plan
from pct_tf.training.checkpoints import Checkpoints, NotFiniteError, Progress
from pct_tf.training.classifier import label_logits
from pct_tf.training.compiled import CompiledModel
from pct_tf.training.optimizers import current_rate
from pct_tf.training.runtime import peak_memory_gb

_HISTORY_ROWS = 500
_STEPS_PER_CALL_ON_ACCELERATORS = 32
# The plateau schedule halves the rate after this many epochs with no better dev loss, and ends at a hundredth of it.
_PATIENCE, _DROP, _LOWEST_RATE = 3, 0.5, 0.01


class TrainingFolder(Protocol):
    """Where the trainer writes."""

    path: Path
    checkpoints: Path

    def write_history(self, history: list[dict[str, float]]) -> None: ...


class Trainer:
    def __init__(
        self,
        compiled: CompiledModel,
        data: TrainingData,
        settings: Settings,
        execution: Execution,
        folder: TrainingFolder,
        before_scoring: Callable[[], object],
    ) -> None:
        """Restore the last checkpoint, if there is one. `before_scoring` sets the model's `fitted_variables`."""
        self.compiled, self.predictor, self.devices = compiled, compiled.predictor, compiled.devices
        self.classifier, model = self.predictor.classifier, self.predictor.classifier.model
        self.data, self.folder, self.settings, self.execution = data, folder, settings, execution
        self._before_scoring = before_scoring
        self.batches = batch_plan(settings, len(data.train))
        trainable = model.trainable_variables if settings.epochs else []
        self.weights = trainable + model.fitted_variables
        self.optimizer, optimizer_state = compiled.fresh_optimizer(settings, self.batches.steps, trainable)
        self.checkpoints = Checkpoints(folder.checkpoints, self.weights, optimizer_state, execution.keep_checkpoints)
        self.progress = self.checkpoints.restore_latest()
        writes_events = execution.tensorboard and self.devices.is_chief
        self.events = tf.summary.create_file_writer(str(folder.path / "tensorboard")) if writes_events else None

    def fit(self, pairs: pd.DataFrame | None, scores_start: bool = False) -> Progress:
        """Train on `pairs` to the end, and leave the weights that the recipe keeps in the model. None takes no step.

        With `scores_start`, the model as it stands is epoch 0, and is kept unless a later epoch beats it.
        """
        progress = self.progress
        if progress.step:
            notice(f"resuming at step {progress.step:,} of {self.batches.steps:,}.")
        if self.devices.is_chief:
            self.checkpoints.prune(progress)
        try:
            if scores_start:
                scores = {} if self.data.dev is None else self._score_dev(self.data.dev)
                progress.history.append({"step": 0, "epoch": 0, **scores})
            if pairs is not None and not self._finished():
                self._steps(pairs)
            elif progress.unlogged:  # it stopped between its last step and the scoring
                self._log()
            if not all(np.isfinite(tf.reduce_sum(weight)) for weight in self.weights):
                raise NotFiniteError
        except NotFiniteError:
            latest = self.checkpoints.latest()
            kept = f"The checkpoint of step {latest.step} is kept" if latest else "No checkpoint had been written"
            precision = "" if self.settings.precision == "float32" else f", or {self.settings.precision} overflowed"
            raise InputError(
                f"the loss or the weights became NaN by step {progress.step}. {kept}. Most likely the learning rate "
                f"of {self.settings.learning_rate:g} is too high{precision}. Train into a new folder with a lower one."
            ) from None
        except tf.errors.ResourceExhaustedError as error:
            more = option("accumulation", 2 * (self.execution.accumulation or 1))
            raise InputError(f"the {self.devices.kind} ran out of memory. Try again with {more}.") from error
        if self.devices.is_chief:
            self.checkpoints.restore_best(progress)
        # The optimizer's state is twice the size of the model, and is no longer needed.
        self.classifier.model.optimizer = None
        self.classifier.announce()
        if progress.kept_row.get("dev_labels_used") == 1 and self.data.record["dev_rows"] > 1:
            notice(
                "the model answers the same label for every dev pair, so it has learned nothing useful. "
                "Try more epochs or pairs, or a lower learning rate."
            )
        return progress

    def _steps(self, pairs: pd.DataFrame) -> None:
        progress, execution = self.progress, self.execution
        if self.devices.is_chief:
            self.checkpoints.reserve()
        per_call = execution.steps_per_call or (1 if self.devices.kind == "cpu" else _STEPS_PER_CALL_ON_ACCELERATORS)
        layout = self.compiled.training_layout(execution.accumulation or 1)
        dataset = self.classifier.training_dataset(pairs, self.batches, layout, progress.step)
        run_steps = self.compiled.step_runner(dataset, uses_loop=per_call > 1)
        periods = [self.batches.steps_per_epoch, *filter(None, [execution.checkpoint_every])]
        last_checkpoint = clock = time.monotonic()
        bar = progress_bar("training", total=self.batches.steps, initial=progress.step, unit="step", smoothing=0.05)
        with bar, stop_requests() as stop_requested:
            while not self._finished():
                count = min(per_call, *(period - progress.step % period for period in periods))
                metrics = run_steps(count)
                progress.step += count
                if not math.isfinite(metrics["loss"]):
                    raise NotFiniteError
                progress.unlogged += [metrics] * count
                bar.set_postfix(loss=f"{metrics['loss']:.3g}", refresh=False)
                bar.update(count)
                now = time.monotonic()
                progress.seconds, clock = progress.seconds + now - clock, now
                progress.peak_memory_gb = max(progress.peak_memory_gb, peak_memory_gb())

                # The last weights go to disk before anything that can fail, scoring included.
                self._save_if_finished()
                self._log()
                self._save_if_finished()  # the scores may have ended a plateau schedule

                stop = self.devices.any_worker(stop_requested.is_set())
                overdue = now - last_checkpoint > 60 * execution.checkpoint_minutes
                on_schedule = execution.checkpoint_every and progress.step % execution.checkpoint_every == 0
                if self.devices.is_chief and (stop or overdue or on_schedule) and not progress.is_final:
                    self.checkpoints.save(progress)
                    self.folder.write_history(progress.history)
                    last_checkpoint = time.monotonic()
                if stop:
                    raise KeyboardInterrupt(f"stopped at step {progress.step:,}. Run the same command again to resume.")

    def _save_if_finished(self) -> None:
        if self._finished() and not self.progress.is_final:
            self.progress.is_final = True
            if self.devices.is_chief:
                self.checkpoints.save(self.progress)

    def _finished(self) -> bool:
        if self.settings.schedule == "plateau" and self._rate() < _LOWEST_RATE * self.settings.learning_rate:
            return True
        return self.progress.step >= self.batches.steps

    def _rate(self) -> float:
        return current_rate(self.optimizer, self.progress.step - 1)

    def _log(self) -> None:
        """Add the latest steps to the history. At an epoch's end, also refit and score the dev pairs."""
        progress = self.progress
        ends_epoch = progress.step % self.batches.steps_per_epoch == 0
        if not ends_epoch and len(progress.unlogged) < self.batches.steps / _HISTORY_ROWS:
            return
        row = {
            "step": progress.step,
            "epoch": progress.step / self.batches.steps_per_epoch,
            "learning_rate": self._rate(),
        }
        row |= {name: float(np.mean([each[name] for each in progress.unlogged])) for name in progress.unlogged[0]}
        if ends_epoch and (self.data.dev is not None or self._finished()):
            self._before_scoring()
        if ends_epoch and self.data.dev is not None:
            row |= self._score_dev(self.data.dev)
        progress.history.append(row)
        progress.unlogged = []
        if ends_epoch and self.devices.is_chief:
            self.folder.write_history(progress.history)
        if self.events is not None:
            with self.events.as_default(step=progress.step):
                for name in row.keys() - {"step"}:
                    tf.summary.scalar(name, row[name])
            self.events.flush()

    def _score_dev(self, dev: pd.DataFrame) -> dict[str, float]:
        """Score the dev pairs, keep the weights if they are the best yet, and lower the rate on a plateau."""
        progress, labels = self.progress, dev["label"].to_numpy()
        logits = self.predictor.compute_in_training(label_logits, dev, seen_before=progress.lowest_dev_loss is not None)
        weights = balancing_weights(labels) if self.settings.balance_labels else None
        accuracy = float(np.average(logits.argmax(1) == labels, weights=weights))
        loss = float(np.average(-log_softmax(logits, axis=1)[np.arange(len(dev)), labels], weights=weights))
        if not math.isfinite(loss):
            raise NotFiniteError
        is_best = progress.best_score is None or [accuracy, -loss] > progress.best_score
        if is_best or self.settings.keep == "last":
            progress.kept_logits = logits.astype(float).round(5).tolist()
        if is_best and self.settings.keep == "best":
            progress.best_score = [accuracy, -loss]
            if self.devices.is_chief:
                self.checkpoints.save_best(progress)
        if progress.lowest_dev_loss is None or loss < progress.lowest_dev_loss:
            progress.lowest_dev_loss, progress.epochs_without_gain = loss, 0
        else:
            progress.epochs_without_gain += 1
        if self.settings.schedule == "plateau" and progress.epochs_without_gain >= _PATIENCE:
            self.optimizer.learning_rate.assign(self._rate() * _DROP)
            progress.epochs_without_gain = 0
        return {"dev_accuracy": accuracy, "dev_loss": loss, "dev_labels_used": len(np.unique(logits.argmax(1)))}


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Yield an event that the first signal sets. A second signal stops at once."""
    requested = threading.Event()

    def handle(number: int, frame: FrameType | None) -> None:
        if requested.is_set():
            raise KeyboardInterrupt
        requested.set()
        notice("stopping after a checkpoint. Interrupt again to stop at once.")

    in_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM) if in_main_thread}
    try:
        yield requested
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
