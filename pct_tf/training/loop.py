"""The training loop: steps, history, dev scores and checkpoints."""

import functools
import math
import time
from contextlib import nullcontext

import numpy as np
import pandas as pd
import tensorflow as tf
from scipy.special import log_softmax

from pct_tf.corpus.training_data import TrainingData
from pct_tf.devices.runtime import peak_memory_gb
from pct_tf.errors import InputError, option
from pct_tf.models.batching import balancing_weights, batch_plan
from pct_tf.models.classifier import HeldOut
from pct_tf.nli.order import learned_share
from pct_tf.progress import muted_notices, notice, progress_bar
from pct_tf.run.folder import RunFolder
from pct_tf.settings.settings import Execution, Settings
from pct_tf.training.checkpoints import Checkpoints, NotFiniteError, Progress
from pct_tf.training.compiled import CompiledModel
from pct_tf.training.interruption import stop_requests
from pct_tf.training.optimizers import current_rate

_HISTORY_ROWS = 500
_STEPS_PER_CALL_ON_ACCELERATORS = 32
# The plateau schedule halves the rate after this many epochs with no better dev loss, and ends at a hundredth of it.
_PATIENCE, _DROP, _LOWEST_RATE = 3, 0.5, 0.01


class Trainer:
    def __init__(
        self,
        compiled: CompiledModel,
        data: TrainingData,
        settings: Settings,
        execution: Execution,
        folder: RunFolder,
        earlier_pairs: int = 0,
    ) -> None:
        """The model has already learned from `earlier_pairs` pairs that are not among these."""
        self.earlier_pairs = earlier_pairs
        self.cross_validated: HeldOut | None = None
        self.compiled, predictor, devices = compiled, compiled.predictor, compiled.devices
        self.classifier = classifier = predictor.classifier
        self.predictor, self.data, self.folder = predictor, data, folder
        self.settings, self.execution, self.devices = settings, execution, devices
        # Both are decided by the first weights, before any checkpoint's, so that a resumed run decides alike.
        predictor.choose_order(data.train, functools.partial(self._compute, seen_before=True))
        self._as_read = predictor.as_read(data.train) if settings.epochs else data.train
        self._is_learned = False
        self.batches = batch_plan(settings, len(data.train))
        trainable = classifier.model.trainable_variables if settings.epochs else []
        self.weights = trainable + classifier.model.fitted_variables
        self.optimizer, optimizer_state = compiled.fresh_optimizer(settings, self.batches.steps, trainable)
        self.checkpoints = Checkpoints(folder.checkpoints, self.weights, optimizer_state, execution.keep_checkpoints)
        self.progress = self.checkpoints.restore_latest()
        writes_events = execution.tensorboard and devices.is_chief
        self.events = tf.summary.create_file_writer(str(folder.path / "tensorboard")) if writes_events else None

    def fit(self) -> Progress:
        """Train from the last checkpoint to the end, and leave the weights that the recipe keeps in the model."""
        progress = self.progress
        if progress.step:
            notice(f"resuming at step {progress.step:,} of {self.batches.steps:,}.")
        if self.devices.is_chief:
            self.checkpoints.prune(progress)
        try:
            if not progress.step:
                self._prefit()
            if not self._finished():
                self._steps()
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

    def held_out(self) -> HeldOut | None:
        """After `fit`, the kept weights' answers for pairs that they have not learned from, if there are any."""
        if self.data.dev is not None and self.progress.kept_logits:
            return HeldOut(self.data.dev, np.array(self.progress.kept_logits))
        return None if self.settings.epochs else self.cross_validated

    def _prefit(self) -> None:
        """A model that can answer before its first step is epoch 0, and is kept unless a later epoch beats it."""
        compute = functools.partial(self._compute, seen_before=self.settings.epochs > 0)
        self.cross_validated = self.classifier.prefit(self.data.train, compute, self.earlier_pairs)
        if self.cross_validated:
            scores = {} if self.data.dev is None else self._score_dev(self.data.dev)
            self.progress.history.append({"step": 0, "epoch": 0, **scores})
            learned = learned_share(self.cross_validated.logits, self.cross_validated.pairs["label"].to_numpy())
            self._is_learned = self.settings.epochs > 0 and learned >= (self.settings.fine_tune_below or math.inf)
        if self._is_learned:
            notice(
                "the read-out has learned these pairs well, so the model is not fine-tuned, which could harm other "
                f"languages. To fine-tune it, pass {option('epochs', self.settings.epochs)}."
            )

    def _steps(self) -> None:
        progress, execution = self.progress, self.execution
        if self.devices.is_chief:
            self.checkpoints.reserve()
        per_call = execution.steps_per_call or (1 if self.devices.kind == "cpu" else _STEPS_PER_CALL_ON_ACCELERATORS)
        layout = self.compiled.training_layout(execution.accumulation or 1)
        dataset = self.classifier.training_dataset(self._as_read, self.batches, layout, progress.step)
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
        return self._is_learned or self.progress.step >= self.batches.steps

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
            self.classifier.refit(self.data.train, functools.partial(self._compute, seen_before=True))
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

    def _compute(self, output: str, pairs: pd.DataFrame, seen_before: bool) -> np.ndarray:
        """Run the model on some pairs. Notices about them, such as how many were cut, come only the first time."""
        self.classifier.announce()
        with progress_bar("reading pairs", total=len(pairs), unit="pair", leave=False) as bar:
            values = self.predictor.compute(output, pairs, bar.update)
        with muted_notices() if seen_before else nullcontext():
            self.classifier.announce()
        return values

    def _score_dev(self, dev: pd.DataFrame) -> dict[str, float]:
        """Score the dev pairs, keep the weights if they are the best yet, and lower the rate on a plateau."""
        progress, labels = self.progress, dev["label"].to_numpy()
        logits = self._compute("label_logits", dev, seen_before=progress.lowest_dev_loss is not None)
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
