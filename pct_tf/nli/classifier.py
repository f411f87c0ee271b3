"""The read-out of an NLI model as a Classifier."""

from pathlib import Path

import pandas as pd

from pct_tf.cloze.classifier import ClozeClassifier
from pct_tf.cloze.transformer import TransformerModel
from pct_tf.models.classifier import Compute, HeldOut
from pct_tf.nli.model import NliModel
from pct_tf.nli.read_out_fit import FOLDS, MOST_PAIRS, ReadOutFit, fit_read_out, token_rarity
from pct_tf.nli.setup import write_question
from pct_tf.pairs import sample_evenly, split_folds


class NliClassifier(ClozeClassifier):
    def prefit(self, pairs: pd.DataFrame, compute: Compute, earlier_pairs: int) -> HeldOut:
        """Fit the read-out. One that has learned from other pairs keeps their share of the logits."""
        seed, hidden = self.setup.settings.seed, self.setup.pretrained.config["hidden_size"]
        share = earlier_pairs / (earlier_pairs + len(pairs))
        pairs = sample_evenly(pairs, MOST_PAIRS, seed)
        features, folds = compute("features", pairs), split_folds(pairs, FOLDS, seed)
        fit, logits = fit_read_out(features, pairs["label"].to_numpy(), len(self.setup.task.labels), hidden, folds)
        variables = [getattr(self.model.read_out, name) for name in ReadOutFit._fields]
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
        setup, base = self.setup, super()._build_model(is_trained=True)[0]
        model = NliModel(base, len(setup.answers), len(setup.task.labels), token_rarity(setup.pretrained))
        if is_trained:
            model.load_added_weights(setup.pretrained)
        return model, False
