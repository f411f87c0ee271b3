"""A run's transformer with the code that makes its inputs: PCT, a baseline, a user's method, or a read-out."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from pct_tf.backbone.packed_batches import prediction_batches
from pct_tf.backbone.pretrained import classifier_config
from pct_tf.backbone.transformer_model import TransformerModel
from pct_tf.backbone.weights import load_backbone, stock_class
from pct_tf.data.samples import sample_rows
from pct_tf.documents.searching_predictor import SearchingPredictor
from pct_tf.own_task.fitted_head import MatchingPCT, ReadOutOfClassifier, ReadOutOfCloze
from pct_tf.own_task.read_out import ReadOut
from pct_tf.own_task.read_out_fit import token_rarity
from pct_tf.own_task.read_out_setup import write_question
from pct_tf.own_task.token_match import TokenMatch
from pct_tf.pct.baselines import FineTuneModel
from pct_tf.pct.model import PCTModel
from pct_tf.pct.pipeline import PairedQuestions, build_questions, question_builder
from pct_tf.pct.questions import TransformerSetup, own_templates
from pct_tf.progress import notice
from pct_tf.runs.subclass import build_subclass
from pct_tf.training.batching import BatchPlan, Layout
from pct_tf.training.classifier import NumberedBatches
from pct_tf.training.strategy import bfloat16_is_faster

# Measured on XLM-R base: for each token, layer and hidden unit, and for each word that the softmax runs over.
_BYTES_A_UNIT, _BYTES_A_WORD = 108, 24


class TransformerClassifier:
    predictor_class: Any = SearchingPredictor

    def __init__(self, setup: TransformerSetup, is_trained: bool) -> None:
        self.setup, settings = setup, setup.settings
        with ThreadPoolExecutor(1) as pool:
            # Imports transformers, while TensorFlow loads the tokenizer outside Python.
            pool.submit(stock_class, setup.pretrained.config, lm_head=True)
            self.builder = question_builder(setup)
        self.model, self.needs_class = _build_model(setup, is_trained)
        self.model.may_be_fast = True
        self.model.freeze_layers(settings.freeze_layers)
        if settings.auto_bfloat16 and settings.precision == "float32" and bfloat16_is_faster():
            self.model.training_precision = tf.bfloat16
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

    def prediction_batches(self, pairs: pd.DataFrame, layout: Layout) -> tuple[NumberedBatches, np.ndarray]:
        questions = build_questions(self.setup, self.builder, pairs)
        self._cut += int(questions.was_cut.sum())
        self._languages.update(pairs["language"].unique())
        return prediction_batches(questions, layout, self.builder.max_length), questions.was_cut

    def pair_bytes(self, pairs: pd.DataFrame) -> float:
        config, settings = self.setup.pretrained.config, self.setup.settings
        tokens = build_questions(self.setup, self.builder, sample_rows(pairs, 256, 0)).lengths.mean()
        layers = config["num_hidden_layers"] * (1 - settings.freeze_layers * settings.freeze_embeddings)
        words = config["vocab_size"] * (settings.method.has_mask and settings.softmax == "vocabulary")
        question = _BYTES_A_UNIT * tokens * layers * config["hidden_size"] + _BYTES_A_WORD * words
        return question * getattr(self.model, "view_count", 1)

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
        if self.setup.settings.method.reads_out:
            write_question(self.setup, folder)


def _build_model(setup: TransformerSetup, is_trained: bool) -> tuple[TransformerModel, bool]:
    """Build the method's model, and say whether it takes a user's class to predict."""
    settings, pretrained, arguments = setup.settings, setup.pretrained, setup.model_arguments()
    backbone, needs_class, labels = load_backbone(pretrained, lm_head=bool(setup.label_ids)), False, setup.task.labels
    model: TransformerModel
    if not setup.label_ids:
        kind = ReadOutOfClassifier if settings.method.reads_out else FineTuneModel
        model = kind(backbone, len(setup.answers), **arguments)
    elif settings.method.reads_out:
        model = ReadOutOfCloze(backbone, setup.label_ids, augmented=False, **arguments)
    elif settings.method.model:
        model, needs_class = build_subclass(setup, backbone, arguments)
    else:
        model = (MatchingPCT if settings.match_share else PCTModel)(backbone, setup.label_ids, **arguments)

    if settings.method.reads_out:
        model.load_added_weights(pretrained)  # those of the model under the read-out, which is always a trained one
        sizes = len(setup.answers), pretrained.config["hidden_size"], len(labels)
        model.fitted_head = ReadOut(*sizes, model.special, token_rarity(pretrained))
    elif settings.match_share:
        model.fitted_head = TokenMatch(len(labels), model.special, settings.match_share, settings.fit_match_share)
    if is_trained:
        model.load_added_weights(pretrained)
    elif type(model) is FineTuneModel:
        model.take_head(pretrained, setup.answers)
    return model, needs_class
