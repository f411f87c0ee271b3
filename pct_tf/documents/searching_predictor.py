"""Running a run's transformer on pairs whose premise may be a long document."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from pct_tf.backbone.packed_batches import prediction_batches
from pct_tf.documents.search import Searcher, distinct_questions, search_depth, weakest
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
        questions, owned, passages = self._questions(pairs)
        if output is not label_logits or max(map(len, owned)) == 1:
            return super().compute(output, self._weakest(pairs, questions, owned), advance)._replace(passages=passages)
        # One pass gives both the label logits and the answers by which the weakest question is chosen.
        both, was_cut, _ = super().compute(logits_and_answers, questions, _scaled(advance, len(pairs) / len(questions)))
        logits, answers = np.split(both, [len(self.classifier.setup.task.labels)], axis=1)
        was_cut = np.array([was_cut[own].any() for own in owned])
        return Computed(logits[weakest(answers, owned, self._search)], was_cut, passages)

    def training_pairs(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """Replace long premises with their retrieved passages."""
        return self._weakest(pairs, *self._questions(pairs)[:2]) if self._search else pairs

    def _questions(self, pairs: pd.DataFrame) -> tuple[pd.DataFrame, list[list[int]], list[list[list[int]]]]:
        """Give the distinct questions, and for each pair the numbers of its own and its passages."""
        setup = self.classifier.setup
        # A new searcher for each call, since it keeps a document's states, and training changes the weights.
        searcher = Searcher(setup.preprocessor, setup.pretrained.tokenizer.encode, self._embeddings, self._states)
        with progress_bar("searching", unit="document", leave=False, disable=None) as bar:
            found = searcher.focus(pairs[_COLUMNS].to_numpy().tolist(), bar.update)
        texts, owned = distinct_questions(found, pairs["language"].tolist())
        return pd.DataFrame(texts, columns=_COLUMNS), owned, [focus.passages for focus in found]

    def _weakest(self, pairs: pd.DataFrame, questions: pd.DataFrame, owned: list[list[int]]) -> pd.DataFrame:
        """Replace each pair's texts with those of its least supported question."""
        chosen = [own[0] for own in owned]
        if asked := sorted({number for own in owned if len(own) > 1 for number in own}):
            both = super().compute(logits_and_answers, questions.iloc[asked]).values
            answers = np.zeros((len(questions), len(self.classifier.setup.answers)))
            answers[asked] = both[:, -answers.shape[1] :]
            chosen = weakest(answers, owned, self._search)
        return pairs.assign(**{name: questions[name].array[chosen] for name in ("premise", "hypothesis")})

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
