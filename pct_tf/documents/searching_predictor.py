"""Running a run's transformer on pairs whose premise may be a long document."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from pct_tf.backbone.packed_batches import prediction_batches
from pct_tf.data.table import answer_columns
from pct_tf.documents.clause_kinds import clause_weights
from pct_tf.documents.search import Focus, Pair, Searcher, search_depth
from pct_tf.own_task.fitted_head import logits_and_answers
from pct_tf.progress import progress_bar
from pct_tf.tasks.graph_preprocessor import Questions
from pct_tf.tasks.processing import Search
from pct_tf.training.batching import PADDING_PAIR
from pct_tf.training.classifier import Computed, Output, label_logits
from pct_tf.training.dropout import Dropout
from pct_tf.training.pair_model import Tensors
from pct_tf.training.predictor import Predictor

_COLUMNS = ["premise", "hypothesis", "language"]


def search_states(model: Any, part: Tensors, dropout: Dropout) -> tf.Tensor:
    """Compute the token states that the search compares. [rows, width, hidden]"""
    return model.encoder.states_at_depth(part["input_ids"], search_depth(model.backbone.config.num_hidden_layers))


class SearchingPredictor(Predictor):
    """Reads a long premise through the passages that bear on its hypothesis, if the run searches."""

    @property
    def _search(self) -> Search | None:
        return self.classifier.setup.preprocessor.search

    def compute(self, output: Output, pairs: pd.DataFrame, advance: Callable[[int], object] = int) -> Computed:
        if not self._search:
            return super().compute(output, pairs, advance)
        found = self._focus(pairs)
        if output is not label_logits or not any(each.span for each in found.sentences):
            return super().compute(output, self._weakest(pairs, found), advance)._replace(passages=found.passages)
        both, was_cut = self._answer(found, range(len(found.questions)), advance)
        logits, was_cut, sentences = found.answers(self._search, both, was_cut, len(self.classifier.setup.task.labels))
        return Computed(logits, was_cut, found.passages, sentences)

    def training_pairs(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """Replace long premises with their retrieved passages."""
        return self._weakest(pairs, self._focus(pairs)) if self._search else pairs

    def clause_weights(self) -> np.ndarray:
        setup = self.classifier.setup
        return clause_weights(
            setup.pretrained.tokenizer.encode, self._states, setup.preprocessor.search["ranked_tokens"]
        )

    def _focus(self, pairs: pd.DataFrame) -> Focus:
        setup = self.classifier.setup
        # Nothing is kept from one call to the next, since training changes the weights.
        sources = self._embeddings, self._states, functools.cache(self.clause_weights)
        searcher = Searcher(setup.preprocessor, setup.pretrained.tokenizer.encode, *sources)
        with progress_bar("searching", unit="sentence", leave=False, disable=None) as bar:
            return searcher.focus(list(map(Pair, *answer_columns(pairs).values())), bar.update)

    def _answer(
        self, found: Focus, needed: Sequence[int], advance: Callable[[int], object] = int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Compute `logits_and_answers` of the needed questions, and whether each was cut. The others get zeros."""
        setup, count = self.classifier.setup, len(found.questions)
        both, was_cut = np.zeros((count, len(setup.task.labels) + len(setup.answers))), np.zeros(count, bool)
        texts, places = replace(found, questions=[found.questions[number] for number in needed]).distinct()
        if texts:
            advance = _scaled(advance, len(found.passages) / len(texts))
            computed = super().compute(logits_and_answers, pd.DataFrame(texts, columns=_COLUMNS), advance)
            both[needed], was_cut[needed] = computed.values[places], computed.was_cut[places]
        return both, was_cut

    def _weakest(self, pairs: pd.DataFrame, found: Focus) -> pd.DataFrame:
        """Replace each pair's texts with those of the question that decides it, if one does as it stands."""
        pair_of = np.array([found.sentences[each.sentence].pair for each in found.questions], int)
        both = self._answer(found, np.flatnonzero(np.bincount(pair_of)[pair_of] > 1).tolist())[0]
        _, deciding, weakest = found.verdicts(self._search, both, len(self.classifier.setup.task.labels))
        texts = pairs[_COLUMNS[:2]].to_numpy(object, copy=True)
        for pair, sentence in enumerate(weakest):
            if deciding[sentence] < len(found.questions) and not found.sentences[sentence].is_denial:
                texts[pair] = found.questions[deciding[sentence]].texts[:2]
        return pairs.assign(premise=texts[:, 0], hypothesis=texts[:, 1])

    def _embeddings(self, texts: Sequence[Sequence[int]]) -> np.ndarray:
        table = self.classifier.model.stock_encoder.word_embeddings
        # Read whole: one sparse read of a variable makes TensorFlow copy it on every later read.
        return tf.gather(tf.convert_to_tensor(table), np.concatenate(texts).astype(np.int32)).numpy()

    def _states(self, texts: Sequence[Sequence[int]]) -> np.ndarray:
        setup, counts = self.classifier.setup, np.array(list(map(len, texts)))
        special, hidden = setup.pretrained.tokenizer.special, setup.pretrained.config["hidden_size"]
        ids, zeros = np.concatenate([[special.start, *each, special.end] for each in texts]), np.zeros_like(counts)
        # Each text is read from its first token on.
        framed = Questions(
            ids, np.cumsum(counts + 2) - counts - 2, counts + 2, zeros + 1, zeros > 0, zeros, special.pad
        )
        result, starts = np.empty((counts.sum(), hidden), np.float32), np.cumsum(counts) - counts
        for numbers, batch in prediction_batches(framed, self.devices.prediction_layout(), setup.settings.max_length):
            states = self.run_batch(search_states, batch).reshape(len(numbers), -1, hidden)
            for replica, place in zip(*np.nonzero(numbers != PADDING_PAIR), strict=True):
                number, first = numbers[replica, place], batch["slots"][replica, 0, place]
                result[starts[number] : starts[number] + counts[number]] = states[
                    replica, first : first + counts[number]
                ]
        return result


def _scaled(advance: Callable[[int], object], share: float) -> Callable[[int], object]:
    """Make a count of questions advance a count of pairs."""
    done = 0

    def count(questions: int) -> None:
        nonlocal done
        before, done = done, done + questions
        advance(round(done * share) - round(before * share))

    return count
