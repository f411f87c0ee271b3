"""The search of long premises, on a run's model."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import tensorflow as tf

from pct_tf.answering.graph_questions import Questions
from pct_tf.answering.search import Searcher
from pct_tf.cloze.pipeline import prediction_batches
from pct_tf.cloze.setup import ClozeSetup
from pct_tf.cloze.transformer import TransformerModel
from pct_tf.devices.layout import Layout
from pct_tf.models.batching import FILLER
from pct_tf.models.classifier import RunBatch


def make_searcher(setup: ClozeSetup, model: TransformerModel, run: RunBatch, layout: Layout) -> Searcher:
    def embeddings(texts: Sequence[Sequence[int]]) -> np.ndarray:
        # Read whole: one sparse read of a variable makes TensorFlow copy it on every later read.
        table = tf.convert_to_tensor(model.network.word_embeddings)
        return tf.gather(table, np.concatenate(texts).astype(np.int32)).numpy()

    return Searcher(setup.asking, setup.pretrained.tokenizer.encode, embeddings, partial(_states, setup, run, layout))


def _states(setup: ClozeSetup, run: RunBatch, layout: Layout, texts: Sequence[Sequence[int]]) -> np.ndarray:
    special, counts = setup.pretrained.tokenizer.special, np.array(list(map(len, texts)))
    ids, zeros = np.concatenate([[special.start, *each, special.end] for each in texts]), np.zeros_like(counts)
    # Each slot is a text's first token.
    questions = Questions(ids, np.cumsum(counts + 2) - counts - 2, counts + 2, zeros + 1, zeros > 0, zeros, special.pad)
    hidden, starts = setup.pretrained.config["hidden_size"], np.cumsum(counts) - counts
    result = np.empty((counts.sum(), hidden), np.float32)
    for numbers, batch in prediction_batches(questions, layout, setup.asking.max_length):
        by_part = run("search_states", batch).reshape(len(numbers), -1, hidden)
        for part, place in zip(*np.nonzero(numbers != FILLER), strict=True):
            number, slot = numbers[part, place], batch["slots"][part, 0, place]
            result[starts[number] : starts[number] + counts[number]] = by_part[part, slot : slot + counts[number]]
    return result
