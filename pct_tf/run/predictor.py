"""Running a classifier over a pair table, on any devices."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from pct_tf.answering.search import distinct_questions, weakest
from pct_tf.devices.strategy import Devices
from pct_tf.models.batching import FILLER, Batch
from pct_tf.models.classifier import Classifier, Compute
from pct_tf.models.dropout import Dropout
from pct_tf.models.pair_model import Tensors
from pct_tf.progress import progress_bar


class Predictor:
    def __init__(self, classifier: Classifier, devices: Devices, functions: dict[str, Any] | None = None) -> None:
        """`functions` keeps what is traced, and may come from another predictor of the very same Keras model."""
        self.classifier, self._devices = classifier, devices
        self._functions = {} if functions is None else functions
        # If set, the next batch runs op by op, which is done sooner than a graph could be traced and compiled.
        self.first_is_eager = False
        self._searcher = classifier.searcher(self._run, devices.prediction_layout())
        # For each pair of the latest `compute`: whether it was cut, and the spans that a search chose.
        self.was_cut = np.zeros(0, bool)
        self.passages: list[list[list[int]]] = []

    def compute(self, output: str, pairs: pd.DataFrame, advance: Callable[[int], object] = int) -> np.ndarray:
        """Call the model's function `output`, such as `label_logits`, on one pair or more. -> [pairs, ...]"""
        questions, owned, self.passages = self._questions(pairs)
        if output != "label_logits" or max(map(len, owned)) == 1:
            values = self._compute(output, self._weakest(pairs, questions, owned), advance)
            self.was_cut = self.classifier.was_cut
            return values
        # One pass gives both the label logits and the answers by which the weakest question is chosen.
        both = self._compute("logits_and_answers", questions, _in_shares(advance, len(pairs) / len(questions)))
        self.was_cut = np.array([self.classifier.was_cut[own].any() for own in owned])
        logits, answers = np.split(both, [self.classifier.label_count], axis=1)
        return logits[weakest(answers, owned, self._searcher.asking.search if self._searcher else None)]

    def as_read(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """Put in place of each long pair the question that answers for it."""
        return self._weakest(pairs, *self._questions(pairs)[:2])

    def choose_order(self, pairs: pd.DataFrame, compute: Compute) -> None:
        self.classifier.choose_order(pairs, compute)
        self._searcher = self.classifier.searcher(self._run, self._devices.prediction_layout())

    def _questions(self, pairs: pd.DataFrame) -> tuple[pd.DataFrame, list[list[int]], list[list[list[int]]]]:
        """Give the distinct questions, and for each pair the numbers of its own and its passages."""
        if self._searcher is None:
            return pairs, [[number] for number in range(len(pairs))], [[] for _ in range(len(pairs))]
        columns = ["premise", "hypothesis", "language"]
        with progress_bar("searching", unit="document", leave=False, disable=None) as bar:
            found = self._searcher.focus(pairs[columns].to_numpy().tolist(), bar.update)
        texts, owned = distinct_questions(found, pairs["language"].tolist())
        return pd.DataFrame(texts, columns=columns), owned, [focus.passages for focus in found]

    def _weakest(self, pairs: pd.DataFrame, questions: pd.DataFrame, owned: list[list[int]]) -> pd.DataFrame:
        if self._searcher is None:
            return pairs
        chosen = [own[0] for own in owned]
        if asked := sorted({number for own in owned if len(own) > 1 for number in own}):
            both = self._compute("logits_and_answers", questions.iloc[asked], int)[:, self.classifier.label_count :]
            answers = np.zeros((len(questions), both.shape[1]))
            answers[asked] = both
            chosen = weakest(answers, owned, self._searcher.asking.search)
        return pairs.assign(**{name: questions[name].array[chosen] for name in ("premise", "hypothesis")})

    def _compute(self, output: str, pairs: pd.DataFrame, advance: Callable[[int], object]) -> np.ndarray:
        result = np.empty(0)
        for rows, batch in self.classifier.prediction_batches(pairs, self._devices.prediction_layout()):
            real = rows.reshape(-1) != FILLER
            values = self._run(output, batch)[real]
            if not result.size:
                result = np.empty((len(pairs), *values.shape[1:]), values.dtype)
            result[rows.reshape(-1)[real]] = values
            advance(len(values))
        return result

    def _run(self, output: str, batch: Batch) -> np.ndarray:
        fixed_shapes = self._devices.prediction_layout().fixed_shapes
        if self.first_is_eager and not fixed_shapes and output not in self._functions:
            self.first_is_eager, model = False, self.classifier.model
            with model.unfused():
                return getattr(model, output)({name: tf.constant(x[0]) for name, x in batch.items()}, Dropout()).numpy()
        if output not in self._functions:
            self._functions[output] = self._function(output, None if fixed_shapes else batch)
        if not fixed_shapes:
            return self._functions[output]({name: array[0] for name, array in batch.items()}).numpy()
        parts = self._devices.strategy.experimental_distribute_values_from_function(
            lambda context: {
                name: tf.constant(array[context.replica_id_in_sync_group]) for name, array in batch.items()
            }
        )
        return self._functions[output](parts).numpy()

    def _function(self, output: str, any_shape_like: Batch | None) -> Any:
        """A function of one part of any shape, given an example batch; else of a fixed-shape part for each replica."""
        strategy, function = self._devices.strategy, getattr(self.classifier.model, output)

        @tf.autograph.experimental.do_not_convert
        def of_part(part: Tensors) -> tf.Tensor:
            return function(part, Dropout())

        if any_shape_like is not None:
            signature = {name: tf.TensorSpec([None] * (x.ndim - 1), x.dtype) for name, x in any_shape_like.items()}
            return tf.function(of_part, input_signature=[signature], autograph=False)
        on_replica = of_part
        if self._devices.uses_xla:
            # Wrapped, since MirroredStrategy may put all its replicas into a tf.function that it is given directly.
            on_replica = tf.autograph.experimental.do_not_convert(
                tf.function(of_part, jit_compile=True, autograph=False)
            )

        # TPUStrategy names its cluster after this function, and refuses the name of a lambda.
        def of_parts(parts: Any) -> tf.Tensor:
            return strategy.gather(strategy.run(on_replica, args=(parts,)), axis=0)

        return tf.function(of_parts, autograph=False)


def _in_shares(advance: Callable[[int], object], share: float) -> Callable[[int], object]:
    """Make a count of questions advance a count of pairs."""
    done = 0

    def count(questions: int) -> None:
        nonlocal done
        before, done = done, done + questions
        advance(round(done * share) - round(before * share))

    return count
