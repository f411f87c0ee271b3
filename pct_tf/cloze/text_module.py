"""Raw text to label logits in one graph, for the SavedModel."""

import tensorflow as tf

from pct_tf.answering.graph_packing import pack_in_graph
from pct_tf.answering.graph_questions import QuestionBuilder
from pct_tf.cloze.transformer import TransformerModel
from pct_tf.models.dropout import Dropout
from pct_tf.models.int8_table import Int8Table

# Pairs encoded at a time, which bounds the memory of a large request.
_GROUP = 64


class ClozeTextModule(tf.Module):
    def __init__(
        self, model: TransformerModel, builder: QuestionBuilder, source_language: str, labels: int, int8_words: bool
    ) -> None:
        super().__init__()
        self._encoder = builder.encoder
        table = model.network.word_embeddings
        self._words = Int8Table(table) if int8_words else None
        self._weights = [each for each in model.stored_weights().values() if not (int8_words and each is table)]
        # In a closure, so that the SavedModel holds the weights, and neither Keras layers nor their traced calls.
        self._untracked = lambda: (model, builder)
        self._source = builder.languages.index(source_language)
        self._labels = labels

    def __call__(self, premise: tf.Tensor, hypothesis: tf.Tensor, language: tf.Tensor) -> tf.Tensor:
        model, builder = self._untracked()
        matches = language[:, None] == tf.constant(builder.languages)
        template = tf.where(tf.reduce_any(matches, 1), tf.argmax(tf.cast(matches, tf.int32), 1, tf.int32), self._source)

        def add_group(start: tf.Tensor, logits: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            questions = builder.build(*(values[start : start + _GROUP] for values in (premise, hypothesis, template)))
            input_ids, starts = pack_in_graph(questions["ids"], questions["lengths"], model.network.special.pad)
            slots, templates = starts + questions["slots"], template[start : start + _GROUP]
            part = {"input_ids": input_ids, "slots": slots[None], "templates": templates[None]}
            with model.computing_in(tf.float32, fuse=False, words=self._words):
                return start + _GROUP, tf.concat([logits, model.label_logits(part, Dropout())], 0)

        return tf.while_loop(
            lambda start, _: start < tf.size(premise),
            add_group,
            (tf.constant(0), tf.zeros([0, self._labels])),
            shape_invariants=(tf.TensorShape([]), tf.TensorShape([None, self._labels])),
            parallel_iterations=1,
        )[1]
