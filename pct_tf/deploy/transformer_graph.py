"""Raw text to label logits in one graph, for the SavedModel."""

from collections.abc import Callable
from functools import partial
from typing import Any

import tensorflow as tf

from pct_tf.backbone.kernels import take
from pct_tf.deploy.embedding_tables import Int8Table
from pct_tf.deploy.graph_packing import pack_in_graph
from pct_tf.documents import graph_search
from pct_tf.documents.graph_search import GRAPH
from pct_tf.documents.search import SURELY_LONG
from pct_tf.documents.searching_predictor import search_states
from pct_tf.documents.sentences import is_one_sentence
from pct_tf.documents.verdicts import find_verdicts
from pct_tf.own_task.fitted_head import logits_and_answers
from pct_tf.runs.transformer_classifier import TransformerClassifier
from pct_tf.tasks.processing import Search
from pct_tf.training.dropout import Dropout

# Pairs encoded at a time, which bounds the memory of a large request.
_GROUP = 64


class TransformerTextModule(tf.Module):
    """A function for `Servable`, which tracks all that it uses."""

    def __init__(self, classifier: TransformerClassifier, int8_words: bool, clause_weights: Any) -> None:
        super().__init__()
        model, builder, setup = classifier.model, classifier.builder, classifier.setup
        self._encoder = builder.encoder
        table = model.stock_encoder.word_embeddings
        self._words = Int8Table(table) if int8_words else None
        self._weights = [each for each in model.stored_weights().values() if not (int8_words and each is table)]
        # In a closure, so that the SavedModel holds the weights, and neither Keras layers nor their traced calls.
        self._untracked = lambda: (model, builder)
        self._clause_weights = lambda: clause_weights
        self._source = builder.languages.index(setup.task.source_language)
        self._labels, self._answers = len(setup.task.labels), len(setup.answers)

    def __call__(self, columns: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        model, builder = self._untracked()
        matches = columns["language"][:, None] == tf.constant(builder.languages)
        template = tf.where(tf.reduce_any(matches, 1), tf.argmax(tf.cast(matches, tf.int32), 1, tf.int32), self._source)
        with model.computing_in(tf.float32, words=self._words):
            if not (search := builder.preprocessor.search):
                logits, was_cut = self._answer(columns["premise"], columns["hypothesis"], template)
                return {"logits": logits[:, : self._labels], "cut": was_cut}
            found = self._focus(search, columns, template)
            pair_of, is_denial = found.sentences[:, 0], found.sentences[:, 3] > 0
            owners = tf.gather(pair_of, found.sentence_of)
            both, was_cut = self._answer(found.texts[:, 0], found.texts[:, 1], tf.gather(template, owners))
        verdicts = find_verdicts(GRAPH, search, both, self._labels, found.sentence_of, pair_of, is_denial)
        read = {"logits": tf.gather(verdicts.logits, verdicts.sentences), "passages": found.passages}
        read["cut"] = GRAPH.sums(GRAPH.ints(was_cut), owners, tf.size(template)) > 0
        if not search["support"]:
            return read
        listed, question = GRAPH.flatnonzero(found.sentences[:, 1] >= 0), found.question_passages[:, 0]
        sentence = tf.gather(found.sentence_of, question)
        place = tf.gather(tf.cumsum(GRAPH.ints(found.sentences[:, 1] >= 0)) - 1, sentence)
        deciding = GRAPH.flatnonzero(tf.gather(verdicts.questions, sentence) == question)
        return read | {
            "sentences": tf.gather(found.sentences[:, :3], listed),
            "sentence_logits": tf.gather(verdicts.logits, listed),
            "is_judged": tf.gather(verdicts.questions, listed) < tf.size(owners),
            "sentence_passages": tf.gather(tf.concat([place[:, None], found.question_passages[:, 1:]], 1), deciding),
        }

    def _focus(self, search: Search, columns: dict[str, tf.Tensor], template: tf.Tensor) -> graph_search.Focus:
        model, builder = self._untracked()
        # With any invalid byte replaced, so that patterns and lengths agree.
        premise, hypothesis, question = texts = [
            tf.strings.unicode_transcode(columns[name], "UTF-8", "UTF-8")
            for name in ("premise", "hypothesis", "question")
        ]
        with tf.control_dependencies([graph_search.check_lengths(*texts)]):
            is_huge = GRAPH.lengths(premise) > SURELY_LONG * builder.max_length
        plain = graph_search.plain_premises(tf.where(is_huge, "", premise))
        is_whole = fits = ~(is_huge | builder.build(plain, hypothesis, template)["was_cut"])
        if search.get("checks"):
            is_plain = (question == "") & (plain == premise) & is_one_sentence(GRAPH, plain)
            is_whole &= columns["whole"] | (is_plain & is_one_sentence(GRAPH, hypothesis))
        whole, others = GRAPH.flatnonzero(is_whole), GRAPH.flatnonzero(~is_whole)
        embeddings = partial(take, self._words or model.stock_encoder.word_embeddings)
        focus = graph_search.searcher(search, builder.encoder, embeddings, self._states, self._clause_weights())
        found = graph_search.ask_whole(tf.gather(premise, whole), tf.gather(hypothesis, whole), whole)
        return focus(found, *(tf.gather(each, others) for each in (*texts, fits)), others)

    def _answer(self, premise: tf.Tensor, hypothesis: tf.Tensor, template: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Compute the questions' `logits_and_answers`, and whether each was cut."""
        model, builder = self._untracked()

        def of_group(group: slice) -> list[tf.Tensor]:
            questions = builder.build(premise[group], hypothesis[group], template[group])
            input_ids, starts = pack_in_graph(questions["ids"], questions["lengths"], model.special.pad)
            slots = starts + questions["mask_positions"]
            part = {"input_ids": input_ids, "slots": slots[None], "templates": template[group][None]}
            return [logits_and_answers(model, part, Dropout()), questions["was_cut"]]

        specs = [tf.TensorSpec([None, self._labels + self._answers]), tf.TensorSpec([None], tf.bool)]
        logits, was_cut = _in_groups(of_group, tf.size(premise), specs)
        return logits, was_cut

    def _states(self, ids: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        """Run each text alone through the layers that the search uses. Flat ids -> [ids, hidden]"""
        model, ends = self._untracked()[0], tf.cumsum(lengths)
        special, hidden = model.special, model.backbone.config.hidden_size

        def of_group(group: slice) -> list[tf.Tensor]:
            own, firsts = lengths[group], tf.cumsum(lengths[group] + 2, exclusive=True)
            tokens = ids[ends[group][0] - own[0] : ends[group][-1]]
            places = tf.concat([firsts, tf.ragged.range(firsts + 1, firsts + 1 + own).flat_values], 0)
            values = tf.concat([tf.fill(tf.shape(own), special.start), tokens], 0)
            framed = tf.tensor_scatter_nd_update(
                tf.fill([tf.reduce_sum(own + 2)], special.end), places[:, None], values
            )
            input_ids, starts = pack_in_graph(framed, own + 2, special.pad)
            states = tf.reshape(search_states(model, {"input_ids": input_ids}, Dropout()), [-1, hidden])
            return [tf.gather(states, tf.ragged.range(starts + 1, starts + 1 + own).flat_values)]

        return _in_groups(of_group, tf.size(lengths), [tf.TensorSpec([None, hidden])])[0]


def _in_groups(
    function: Callable[[slice], list[tf.Tensor]], count: tf.Tensor, specs: list[tf.TensorSpec]
) -> list[tf.Tensor]:
    """Call the function on each group of `count` items in turn, and join its results."""

    def add(number: tf.Tensor, arrays: list[tf.TensorArray]) -> tuple[tf.Tensor, list[tf.TensorArray]]:
        results = function(slice(number * _GROUP, (number + 1) * _GROUP))
        return number + 1, [array.write(number + 1, each) for array, each in zip(arrays, results, strict=True)]

    groups = -(-count // _GROUP)
    # Each starts with an empty result, which gives the shape when there are no items.
    arrays = [
        tf.TensorArray(spec.dtype, groups + 1, infer_shape=False, element_shape=spec.shape).write(
            0, tf.zeros([0, *spec.shape[1:]], spec.dtype)
        )
        for spec in specs
    ]
    arrays = tf.while_loop(lambda number, _: number < groups, add, (tf.constant(0), arrays), parallel_iterations=1)[1]
    return [tf.ensure_shape(array.concat(), spec.shape) for array, spec in zip(arrays, specs, strict=True)]
