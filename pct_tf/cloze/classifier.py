"""PCT and the transformer baselines as a Classifier."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import tensorflow as tf

from pct_tf.answering.search import Searcher
from pct_tf.backbone.pretrained import classifier_config
from pct_tf.backbone.weights import load_backbone
from pct_tf.cloze.fine_tune import FineTuneModel
from pct_tf.cloze.masked_lm import MaskedLMModel
from pct_tf.cloze.match_fit import MOST_PAIRS, fit_match, fit_share
from pct_tf.cloze.pct import PCTModel
from pct_tf.cloze.pipeline import PairedQuestions, build_questions, prediction_batches, question_builder
from pct_tf.cloze.sampling import own_templates
from pct_tf.cloze.searching import make_searcher
from pct_tf.cloze.setup import ClozeSetup
from pct_tf.cloze.subclass import build_subclass
from pct_tf.cloze.text_module import ClozeTextModule
from pct_tf.cloze.token_match import TokenMatch
from pct_tf.cloze.transformer import TransformerModel
from pct_tf.devices.layout import Layout
from pct_tf.models.batching import Batch, BatchPlan
from pct_tf.models.classifier import Compute, HeldOut, RunBatch
from pct_tf.models.kernels import bfloat16_is_faster
from pct_tf.pairs import sample_evenly, sample_rows
from pct_tf.progress import notice

# Measured on XLM-R base: for each token, layer and hidden unit, and for each word that the softmax runs over.
_BYTES_A_UNIT, _BYTES_A_WORD = 108, 24


class ClozeClassifier:
    def __init__(self, setup: ClozeSetup, is_trained: bool) -> None:
        self.setup, self.label_count = setup, len(setup.task.labels)
        with ThreadPoolExecutor(1) as pool:
            # Imports transformers, while TensorFlow loads the tokenizer outside Python.
            pool.submit(setup.pretrained.architecture.network_class)
            self.builder = question_builder(setup)
        self.model, self.needs_class = self._build_model(is_trained)
        self.model.network.freeze_layers(setup.settings.freeze_layers)
        if setup.settings.auto_bfloat16 and setup.settings.precision == "float32" and bfloat16_is_faster():
            self.model.step_precision = tf.bfloat16
        self.was_cut = np.zeros(0, bool)
        self._cut = 0
        self._languages: set[str] = set()

    def training_dataset(
        self, pairs: pd.DataFrame, plan: BatchPlan, layout: Layout, first_step: int
    ) -> tf.data.Dataset:
        if self.setup.settings.templates == "own":
            self._languages.update(pairs["language"].unique())
            self.announce()
        views = self.model.views if isinstance(self.model, PCTModel) else None
        return PairedQuestions(self.setup, self.builder, pairs, plan, layout, views).dataset(first_step)

    def templates_in_training(self, pairs: pd.DataFrame) -> list[str] | None:
        """List the languages whose templates the model's `views` use, source first. None if they draw from all."""
        languages, source, draws = self.builder.languages, self.setup.task.source_language, []

        def other_language() -> np.ndarray:
            draws.append(np.full(len(pairs), source, object))
            return draws[-1]

        tables = self.model.views(pairs.copy(), other_language, np.random.default_rng([self.setup.settings.seed, 2, 0]))
        if draws or len(languages) == 1:
            return None
        used = {languages[number] for table in tables for number in own_templates(table["language"], languages, source)}
        return sorted(used, key=lambda code: (code != source, code))

    def prediction_batches(self, pairs: pd.DataFrame, layout: Layout) -> Iterator[tuple[np.ndarray, Batch]]:
        questions = build_questions(self.setup, self.builder, pairs)
        self.was_cut = questions.was_cut
        self._cut += int(questions.was_cut.sum())
        self._languages.update(pairs["language"].unique())
        return prediction_batches(questions, layout, self.builder.max_length)

    def searcher(self, run: RunBatch, layout: Layout) -> Searcher | None:
        return make_searcher(self.setup, self.model, run, layout) if self.setup.asking.search else None

    def pair_bytes(self, pairs: pd.DataFrame) -> float:
        config, settings = self.setup.pretrained.config, self.setup.settings
        tokens = build_questions(self.setup, self.builder, sample_rows(pairs, 256, 0)).lengths.mean()
        layers = config["num_hidden_layers"] * (1 - settings.freeze_layers * settings.freeze_embeddings)
        words = config["vocab_size"] * (settings.method.has_mask and settings.softmax == "vocabulary")
        question = _BYTES_A_UNIT * tokens * layers * config["hidden_size"] + _BYTES_A_WORD * words
        return question * getattr(self.model, "view_count", 1)

    def choose_order(self, pairs: pd.DataFrame, compute: Compute) -> None:
        """A template gives each text its place."""

    def prefit(self, pairs: pd.DataFrame, compute: Compute, earlier_pairs: int) -> HeldOut | None:
        return None

    def refit(self, pairs: pd.DataFrame, compute: Compute) -> None:
        settings, head = self.setup.settings, self.model.fitted_head
        if not isinstance(head, TokenMatch):
            return
        if len(pairs) > MOST_PAIRS:
            pairs = (sample_evenly if settings.balance_labels else sample_rows)(pairs, MOST_PAIRS, settings.seed)
        labels, count = pairs["label"].to_numpy(), self.label_count
        cloze, scores = np.split(compute("head_features", pairs), [count], axis=1)
        slopes, intercepts = fit_match(scores[:, 0], labels, count, settings.balance_labels)
        fitted = [slopes, intercepts]
        if settings.fit_match_share:
            fitted.append(np.array([fit_share(cloze, scores * slopes + intercepts, labels, settings.match_share)]))
        head.set_weights(fitted)

    def announce(self) -> None:
        source = self.setup.task.source_language
        items = self.setup.prompt.templates[source].items
        has_words = any(character.isalpha() for item in items if isinstance(item, str) for character in item)
        if has_words and (missing := sorted(self._languages - set(self.builder.languages))):
            notice(f"the task has no template for {', '.join(missing)}, so the {source} template was used.")
        if self._cut:
            notice(f"pairs cut to fit {self.builder.max_length} tokens, with the prompt whole: {self._cut:,}.")
        self._cut, self._languages = 0, set()

    def save(self, folder: Path) -> None:
        pretrained = self.setup.pretrained
        config = pretrained.config if self.setup.label_ids else classifier_config(pretrained.config, self.setup.answers)
        self.model.write_checkpoint(folder, config, pretrained.tokenizer)

    def text_module(self, int8_words: bool = False) -> tf.Module:
        return ClozeTextModule(self.model, self.builder, self.setup, int8_words)

    def _build_model(self, is_trained: bool) -> tuple[TransformerModel, bool]:
        """The method's model, and whether it takes a user's class to predict."""
        (model, needs_class), settings = _new_model(self.setup), self.setup.settings
        if settings.match_share:
            share = settings.match_share, settings.fit_match_share
            model.fitted_head = TokenMatch(self.label_count, model.network.special, *share)
        if is_trained:
            model.load_added_weights(self.setup.pretrained)
        elif isinstance(model, FineTuneModel):
            model.take_head(self.setup.pretrained, self.setup.answers)
        return model, needs_class


def _new_model(setup: ClozeSetup) -> tuple[TransformerModel, bool]:
    settings, backbone = setup.settings, load_backbone(setup.pretrained, lm_head=bool(setup.label_ids))
    arguments = setup.model_arguments()
    if not setup.label_ids:
        return FineTuneModel(backbone, len(setup.answers), **arguments), False
    if settings.method.reads_out:
        return MaskedLMModel(backbone, setup.label_ids, **arguments), False
    if settings.method.model:
        return build_subclass(setup, backbone, arguments)
    return PCTModel(backbone, setup.label_ids, **arguments), False
