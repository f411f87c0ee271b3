"""search.py in TensorFlow ops, for the SavedModel. AutoGraph turns the loops into graph loops."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from pct_tf.documents.claims import CLAUSE_KINDS, find_claims
from pct_tf.documents.graph_arrays import GraphArrays
from pct_tf.documents.search import (
    GATHERED_TOKENS,
    LEAST_ADDED,
    LONGEST_HEADING,
    LONGEST_HYPOTHESIS,
    LONGEST_PREMISE,
    NEIGHBOUR,
    PLAIN_MATCH,
    REPEATED,
    SHORTEST_SENTENCE,
    TOO_LONG,
)
from pct_tf.documents.sections import read_sections, sentence_costs, spans_read
from pct_tf.documents.sentences import Sentences, outline, split_sentences
from pct_tf.tasks.processing import CONTEXT_SEPARATOR, Search

_plain = tf.autograph.experimental.do_not_convert
GRAPH = GraphArrays()


class Focus(NamedTuple):
    """`search.Focus` as tables."""

    # A premise and a hypothesis, [questions, 2], and each question's sentence.
    texts: tf.Tensor
    sentence_of: tf.Tensor
    # A pair's number, a start, an end and whether it is a denial. The start is -1 for a pair that is read at once.
    sentences: tf.Tensor
    # The number of a question, or of a pair, with a start and an end. Each is [n, 3].
    question_passages: tf.Tensor
    passages: tf.Tensor


def check_lengths(premise: tf.Tensor, hypothesis: tf.Tensor, question: tf.Tensor) -> tf.Operation:
    shorter = tf.maximum(GRAPH.lengths(hypothesis), GRAPH.lengths(question))
    fits = (GRAPH.lengths(plain_premises(premise)) <= LONGEST_PREMISE) & (shorter <= LONGEST_HYPOTHESIS)
    return tf.Assert(tf.reduce_all(fits), [TOO_LONG])


def plain_premises(texts: tf.Tensor) -> tf.Tensor:
    return GRAPH.rewrite(texts, [(f"{CONTEXT_SEPARATOR}\\Z", ""), (CONTEXT_SEPARATOR, "\n")])


@_plain
def ask_whole(premises: tf.Tensor, hypotheses: tf.Tensor, numbers: tf.Tensor) -> Focus:
    sentences, none = (
        tf.stack([numbers, numbers * 0 - 1, numbers * 0 - 1, numbers * 0], 1),
        _no_rows(tf.stack([numbers] * 3, 1)),
    )
    return Focus(tf.stack([plain_premises(premises), hypotheses], 1), GRAPH.numbers(numbers), sentences, none, none)


@_plain
def _joined(first: Focus, second: Focus) -> Focus:
    """Put two together. The second's sentences and questions are numbered on from the first's."""
    second = second._replace(
        sentence_of=second.sentence_of + GRAPH.count(first.sentences),
        question_passages=second.question_passages + tf.stack([GRAPH.count(first.texts), 0, 0]),
    )
    return Focus(*(tf.concat(each, 0) for each in zip(first, second, strict=True)))


def searcher(
    search: Search, encoder: Callable, embeddings: Callable, states: Callable, clause_weights: Any
) -> Callable:
    """Make the function that searches pairs. `embeddings` takes flat ids, and `states` those and their lengths.

    It takes a `Focus` to add to, and vectors of premises, hypotheses, questions, whether each fits, and pair numbers.
    """

    @_plain
    def encode(texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Give each text's number of tokens, and the flat ids and the numbers of those that are ranked."""
        ids = encoder(texts)
        lengths, starts = tf.cast(ids.row_lengths(), tf.int32), tf.cast(ids.row_starts(), tf.int32)
        ranked = tf.minimum(lengths, search["ranked_tokens"])
        return lengths, tf.gather(ids.flat_values, tf.ragged.range(starts, starts + ranked).flat_values), ranked

    words_of = _plain(lambda ids: tf.math.l2_normalize(embeddings(ids), -1))
    states_of = tf.function(
        lambda ids, lengths: tf.math.l2_normalize(states(ids, tf.boolean_mask(lengths, lengths > 0)), -1),
        input_signature=[tf.TensorSpec([None], tf.int32)] * 2,
        autograph=False,
    )

    @_plain
    def clause_scores(clauses: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        _, ids, lengths = encode(clauses)
        examples, coefficients = np.split(clause_weights, [-len(CLAUSE_KINDS)], axis=1)
        means = tf.math.unsorted_segment_mean(
            states_of(ids, lengths), tf.repeat(GRAPH.numbers(lengths), lengths), tf.size(lengths)
        )
        cosines = tf.matmul(tf.math.l2_normalize(means - examples[-1], -1), examples[:-1], transpose_b=True)
        return tf.matmul(tf.exp(cosines - 1), coefficients[:-1]) + coefficients[-1], lengths

    @_plain
    def open_document(text: tf.Tensor) -> tuple:
        sentences = split_sentences(GRAPH, text, SHORTEST_SENTENCE, search["longest_sentence"], LONGEST_HEADING)
        lengths, ids, ranked = encode(sentences.texts)
        sentences, (lengths, ranked) = (
            sentences.only(GRAPH, lengths > 0),
            (tf.gather(each, GRAPH.flatnonzero(lengths > 0)) for each in (lengths, ranked)),
        )
        structure = outline(GRAPH, sentences)
        return sentences, structure, sentence_costs(GRAPH, structure, lengths), ids, ranked

    claims_of = _plain(lambda hypothesis, question: find_claims(GRAPH, search, hypothesis, question, clause_scores))

    @_plain
    def choose(matches: tf.Tensor, structure: tuple, costs: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
        room = tf.minimum(GATHERED_TOKENS, tf.maximum(search["room"] - length, search["room"] // 2))
        for level in tf.unstack(structure[0]):
            matches = tf.maximum(matches, tf.gather(matches, level))
        others = GRAPH.flatnonzero(~structure[1])
        return tf.gather(others, GRAPH.flatnonzero(_gather(tf.gather(matches, others), tf.gather(costs, others), room)))

    @_plain
    def with_questions(
        found: Focus, text: tf.Tensor, opened: tuple, claim: tf.Tensor, chosen: tf.Tensor, is_whole: tf.Tensor
    ) -> tuple[Focus, tf.Tensor]:
        """Add the questions of the latest sentence. Also give the numbers of the sentences that they read."""
        premises, question_of, members = read_sections(GRAPH, search, opened[0], opened[1], chosen)
        owners, spans = spans_read(GRAPH, opened[0], question_of, members)
        premises = tf.cond(is_whole, lambda: GRAPH.cut(text, spans[:1, 0], spans[:1, 1]), lambda: premises)
        texts, passages = (
            tf.stack([premises, tf.fill(tf.shape(premises), claim)], 1),
            tf.concat([owners[:, None], spans], 1),
        )
        own = Focus(texts, GRAPH.numbers(texts) * 0 - 1, found.sentences[:0], passages, passages[:0])
        return _joined(found, own), members

    @_plain
    def with_passages(found: Focus, sentences: Sentences, read: tf.Tensor, number: tf.Tensor) -> Focus:
        members = GRAPH.flatnonzero(read)
        groups, spans = spans_read(GRAPH, sentences, members * 0, members)
        return found._replace(passages=tf.concat([found.passages, tf.concat([groups[:, None] + number, spans], 1)], 0))

    @tf.function
    def focus(found: Focus, *columns: tf.Tensor) -> Focus:
        premises, hypotheses, questions, fits, numbers = columns
        any_rows = Focus(*(tf.TensorShape([None, *each.shape[1:]]) for each in found))
        documents, document_of = tf.unique(premises)
        for document in tf.range(tf.size(documents)):
            tf.autograph.experimental.set_loop_options(parallel_iterations=1, shape_invariants=[(found, any_rows)])
            opened = open_document(documents[document])
            sentences, structure, costs, ids, ranked = opened
            sentence_of, (distinct, places) = tf.repeat(tf.range(tf.size(ranked)), ranked), tf.unique(ids)
            words, sections = words_of(distinct), structure.sections
            # The document's states, once a claim needs them.
            deep, by_token = _no_rows(words), tf.TensorShape([None, words.shape[1]])
            for pair in tf.where(document_of == document)[:, 0]:
                tf.autograph.experimental.set_loop_options(shape_invariants=[(found, any_rows), (deep, by_token)])
                claims, read = claims_of(hypotheses[pair], questions[pair]), tf.zeros_like(ranked, tf.bool)
                count = tf.size(claims.texts) * tf.minimum(tf.size(ranked), 1)
                if count == 0:
                    found = _joined(found, ask_whole(premises[pair][None], hypotheses[pair][None], numbers[pair][None]))
                is_whole = fits[pair] & (tf.reduce_max(sections) == tf.reduce_min(sections))
                for place in tf.range(count):
                    tf.autograph.experimental.set_loop_options(
                        shape_invariants=[(found, any_rows), (read, tf.TensorShape([None])), (deep, by_token)]
                    )
                    start = claims.starts[place] if search["support"] else -1
                    row = [numbers[pair], start, claims.ends[place], tf.cast(claims.is_denial[place], tf.int32)]
                    found = found._replace(sentences=tf.concat([found.sentences, [row]], 0))
                    length, own, own_ranked = encode(claims.texts[place][None])
                    if length[0] > 0:
                        chosen = tf.range(tf.size(ranked))
                        if not is_whole:
                            cosines = tf.gather(tf.matmul(words, words_of(own), transpose_b=True), places)
                            matches = _best(cosines, sentence_of)
                            lead = tf.reduce_max(tf.reduce_sum(matches - tf.reduce_mean(matches, 0), 1))
                            is_faint = lead < PLAIN_MATCH * tf.cast(tf.size(own), tf.float64)
                            if is_faint & (tf.reduce_sum(costs) > search["room"] // 2):
                                if tf.size(deep) == 0:
                                    deep = states_of(ids, ranked)
                                cosines = tf.matmul(deep, states_of(own, own_ranked), transpose_b=True)
                                matches = _best(cosines, sentence_of)
                            chosen = choose(matches, structure, costs, length[0])
                        found, members = with_questions(
                            found, documents[document], opened, claims.texts[place], chosen, is_whole
                        )
                        read |= (GRAPH.sums(members * 0 + 1, members, tf.size(read)) > 0) & ~is_whole
                found = with_passages(found, sentences, read, numbers[pair])
        return found

    return focus


@_plain
def _no_rows(like: tf.Tensor) -> tf.Tensor:
    """Start a tensor that a loop fills. Grappler would take a size that it can see here for the final one."""
    return tf.gather(like, tf.where(tf.shape(like) < 0)[:, 0])


@_plain
def _best(cosines: tf.Tensor, sentence_of: tf.Tensor) -> tf.Tensor:
    """[the document's tokens, the claim's] -> in thousandths, [sentences, the claim's tokens]"""
    highest = tf.math.unsorted_segment_max(cosines, sentence_of, sentence_of[-1] + 1)
    return tf.cast(tf.math.rint(1000 * highest), tf.float64)


@_plain
def _gather(matches: tf.Tensor, lengths: tf.Tensor, room: tf.Tensor) -> tf.Tensor:
    above = tf.maximum(matches - tf.reduce_mean(matches, 0), 0)
    gains = tf.math.rint(above**2 / (tf.math.reduce_std(matches, 0) + 10))
    costs = tf.sqrt(tf.sqrt(tf.cast(lengths, tf.float64)))
    least = LEAST_ADDED * tf.cast(tf.reduce_sum(lengths) > room, tf.float64)

    def added(covered: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.maximum(gains - covered, 0) + REPEATED * tf.minimum(gains, covered), 1)

    def fits(chosen: tf.Tensor, room: tf.Tensor, covered: tf.Tensor) -> tf.Tensor:
        adds_enough = (added(covered) >= least * tf.reduce_sum(covered)) | (tf.math.count_nonzero(chosen) < 2)
        return ~chosen & ((lengths <= room) | ~tf.reduce_any(chosen)) & adds_enough

    def add_best(chosen: tf.Tensor, room: tf.Tensor, covered: tf.Tensor) -> tuple[tf.Tensor, ...]:
        around = tf.pad(tf.cast(chosen, tf.float64), [[1, 1]])
        scores = added(covered) * (1 + NEIGHBOUR * (around[2:] + around[:-2])) / costs
        best = tf.argmax(tf.where(fits(chosen, room, covered), scores, -tf.ones_like(scores)), 0, tf.int32)
        return chosen | (tf.range(tf.size(lengths)) == best), room - lengths[best], tf.maximum(covered, gains[best])

    start = (tf.zeros_like(lengths, tf.bool), room, tf.zeros_like(gains[0]))
    return tf.while_loop(lambda *state: tf.reduce_any(fits(*state)), add_best, start)[0]
