"""The read-out of an NLI model as a Classifier."""

from pathlib import Path

import numpy as np
import pandas as pd

from pct_tf.answering.steps import shorter_first
from pct_tf.cloze.asking import SUPPORT
from pct_tf.cloze.classifier import ClozeClassifier
from pct_tf.cloze.pipeline import build_questions, question_builder
from pct_tf.cloze.transformer import TransformerModel
from pct_tf.errors import option
from pct_tf.models.classifier import Compute, HeldOut
from pct_tf.nli import order
from pct_tf.nli.read_out import ReadOut
from pct_tf.nli.read_out_fit import FOLDS, ReadOutFit, fit_read_out, token_rarity
from pct_tf.nli.setup import with_order, write_question
from pct_tf.pairs import sample_evenly, split_folds
from pct_tf.pairs.table import swapped
from pct_tf.progress import muted_notices, notice
from pct_tf.settings.sizing import MOST_READ_OUT_PAIRS

# With a larger share of pairs that do not fit, the task is one of documents.
_MOST_LONG = 0.1


class NliClassifier(ClozeClassifier):
    def choose_order(self, pairs: pd.DataFrame, compute: Compute) -> None:
        """A continued run keeps its choice. Labels of inference and long premises have a direction."""
        setup, seed = self.setup, self.setup.settings.seed
        if setup.settings.order or setup.settings.continue_from or SUPPORT & set(map(str.casefold, setup.task.labels)):
            return
        pairs = sample_evenly(pairs, order.MOST_PAIRS, seed)
        if build_questions(setup, self.builder, pairs).was_cut.mean() > _MOST_LONG:
            return
        with muted_notices():
            given, other = compute("head_features", pairs), compute("head_features", swapped(pairs))
        labels = pairs["label"].to_numpy()
        if order.has_direction(given, other, labels, len(setup.answers)):
            return
        stays = [shorter_first(*pair)[0] == pair[0] for pair in zip(pairs["premise"], pairs["hypothesis"], strict=True)]
        features, folds = np.where(np.array(stays)[:, None], given, other), split_folds(pairs, FOLDS, seed)
        logits = fit_read_out(features, labels, self.label_count, setup.pretrained.config["hidden_size"], folds)[1]
        if order.shows_task(logits, labels):
            self.setup = with_order(setup, symmetric=True)
            self.builder = question_builder(self.setup)
            notice(
                "these pairs show no direction, so the order of the two texts will not change an answer. "
                f"If it should, pass {option('order', 'matters')}."
            )

    def prefit(self, pairs: pd.DataFrame, compute: Compute, earlier_pairs: int) -> HeldOut:
        """Fit the read-out. One that has learned from other pairs keeps their share of the logits."""
        seed, hidden = self.setup.settings.seed, self.setup.pretrained.config["hidden_size"]
        share = earlier_pairs / (earlier_pairs + len(pairs))
        pairs = sample_evenly(pairs, MOST_READ_OUT_PAIRS, seed)
        features, folds = compute("head_features", pairs), split_folds(pairs, FOLDS, seed)
        fit, logits = fit_read_out(features, pairs["label"].to_numpy(), self.label_count, hidden, folds)
        variables = [getattr(self.model.fitted_head, name) for name in ReadOutFit._fields]
        if share:
            earlier = ReadOutFit(*(variable.numpy() for variable in variables))
            fit, logits = fit.blended(earlier, share), (1 - share) * logits + share * earlier.logits(features)
        for variable, values in zip(variables, fit, strict=True):
            variable.assign(values.astype("float32"))
        return HeldOut(pairs, logits, folds)

    def save(self, folder: Path) -> None:
        super().save(folder)
        write_question(self.setup, folder)

    def _build_model(self, is_trained: bool) -> tuple[TransformerModel, bool]:
        setup, model = self.setup, super()._build_model(is_trained=True)[0]
        sizes = len(setup.answers), setup.pretrained.config["hidden_size"], len(setup.task.labels)
        model.fitted_head = ReadOut(*sizes, model.network.special, token_rarity(setup.pretrained))
        if is_trained:
            model.load_added_weights(setup.pretrained)
        return model, False
