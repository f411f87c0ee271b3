"""search.py and sentences.py in TensorFlow ops, for the SavedModel. AutoGraph turns the loops into graph loops."""

from collections.abc import Callable

import tensorflow as tf

from pct_tf.documents.search import (
    GATHERED_TOKENS,
    LEAST_ADDED,
    LONGEST_HYPOTHESIS,
    LONGEST_PREMISE,
    NEIGHBOUR,
    PLAIN_MATCH,
    REPEATED,
    SHORTEST_CLAIM,
    SHORTEST_SENTENCE,
    TOO_LONG,
)
from pct_tf.documents.sentences import END_MARKS, SPACES, sentence_pattern
from pct_tf.tasks.processing import Search

_plain = tf.autograph.experimental.do_not_convert


def characters(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.length(texts, unit="UTF8_CHAR")


def check_lengths(premise: tf.Tensor, hypothesis: tf.Tensor) -> tf.Operation:
    fits = (characters(premise) <= LONGEST_PREMISE) & (characters(hypothesis) <= LONGEST_HYPOTHESIS)
    return tf.Assert(tf.reduce_all(fits), [TOO_LONG])


@_plain
def sentences(text: tf.Tensor, shortest: int, longest: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Split one string into its sentences, [n], and their spans, [n, 2]."""
    codes = tf.strings.unicode_decode(text, "UTF-8")
    marked = tf.strings.unicode_encode(codes, "UTF-8")  # with any invalid byte replaced, so that lengths agree
    for pattern, replacement in END_MARKS:
        marked = tf.strings.regex_replace(marked, pattern.replace(r"\Z", r"\z"), replacement)
    marked = tf.strings.regex_replace(marked + "\n", sentence_pattern(shortest, longest), "\\0\x01")
    lengths = characters(tf.strings.split(marked, "\x01"))
    padded = tf.RaggedTensor.from_row_lengths(tf.concat([codes, [ord("\n")]], 0), lengths, validate=False)
    from_start = tf.strings.regex_replace(tf.strings.unicode_encode(padded, "UTF-8"), f"^[{SPACES}]+", "")
    texts = tf.strings.regex_replace(from_start, f"[{SPACES}]+$", "")
    starts = tf.cumsum(lengths) - characters(from_start)
    return _kept(texts != "", texts, tf.stack([starts, starts + characters(texts)], 1))


def searcher(search: Search, encoder: Callable, embeddings: Callable, states: Callable) -> Callable:
    """Make the function that searches long pairs. `embeddings` takes flat ids, and `states` those and their lengths.

    From vectors of premises, hypotheses and the pairs' numbers, it gives the questions' premises, hypotheses and pair
    numbers, and the passages as [n, 3]: a pair's number, a start and an end.
    """

    @_plain
    def encode(texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Give each text's number of tokens, and the flat ids and the numbers of those that are ranked."""
        ids = encoder(texts)
        lengths, starts = tf.cast(ids.row_lengths(), tf.int32), tf.cast(ids.row_starts(), tf.int32)
        ranked = tf.minimum(lengths, search["ranked_tokens"])
        return lengths, tf.gather(ids.flat_values, tf.ragged.range(starts, starts + ranked).flat_values), ranked

    @_plain
    def claims_of(hypothesis: tf.Tensor) -> tf.Tensor:
        if not search["support"]:
            return hypothesis[None]
        return sentences(hypothesis, SHORTEST_CLAIM, search["longest_sentence"])[0]

    words_of = _plain(lambda ids: tf.math.l2_normalize(embeddings(ids), -1))
    states_of = _plain(lambda ids, lengths: tf.math.l2_normalize(states(ids, lengths), -1))

    @tf.function
    def focus(premises: tf.Tensor, hypotheses: tf.Tensor, numbers: tf.Tensor) -> tuple[tf.Tensor, ...]:
        questions = tf.TensorArray(tf.string, 0, dynamic_size=True, element_shape=[2])
        owners = tf.TensorArray(tf.int32, 0, dynamic_size=True, element_shape=[])
        passages, rows_of_three = _no_rows(tf.stack([numbers] * 3, 1)), tf.TensorShape([None, 3])
        documents, document_of = tf.unique(premises)
        for document in tf.range(tf.size(documents)):
            tf.autograph.experimental.set_loop_options(
                parallel_iterations=1, shape_invariants=[(passages, rows_of_three)]
            )
            texts, spans = sentences(documents[document], SHORTEST_SENTENCE, search["longest_sentence"])
            lengths, ids, ranked = encode(texts)
            texts, spans, lengths, ranked = _kept(lengths > 0, texts, spans, lengths, ranked)
            sentence_of, (distinct, places) = tf.repeat(tf.range(tf.size(texts)), ranked), tf.unique(ids)
            words = words_of(distinct)
            # The document's states, once a claim needs them.
            deep, by_token = _no_rows(words), tf.TensorShape([None, words.shape[1]])
            for pair in tf.where(document_of == document)[:, 0]:
                tf.autograph.experimental.set_loop_options(
                    shape_invariants=[(passages, rows_of_three), (deep, by_token)]
                )
                read = tf.zeros_like(texts, tf.bool)
                for claim in claims_of(hypotheses[pair]) if tf.size(texts) > 0 else hypotheses[pair][None]:
                    tf.autograph.experimental.set_loop_options(
                        shape_invariants=[(read, tf.TensorShape([None])), (deep, by_token)]
                    )
                    gathered = documents[document]
                    if tf.size(texts) > 0:
                        length, own, own_ranked = encode(claim[None])
                        cosines = tf.gather(tf.matmul(words, words_of(own), transpose_b=True), places)
                        matches = _best(cosines, sentence_of)
                        lead = tf.reduce_max(tf.reduce_sum(matches - tf.reduce_mean(matches, 0), 1))
                        is_faint = lead < PLAIN_MATCH * tf.cast(tf.size(own), tf.float64)
                        if is_faint & (tf.reduce_sum(lengths) > search["room"] // 2):
                            if tf.size(deep) == 0:
                                deep = states_of(ids, ranked)
                            matches = _best(tf.matmul(deep, states_of(own, own_ranked), transpose_b=True), sentence_of)
                        room = tf.minimum(GATHERED_TOKENS, tf.maximum(search["room"] - length[0], search["room"] // 2))
                        chosen = _gather(matches, lengths, room)
                        gathered, read = tf.strings.reduce_join(texts[chosen], separator=" "), read | chosen
                    questions = questions.write(questions.size(), tf.stack([gathered, claim]))
                    owners = owners.write(owners.size(), numbers[pair])
                passages = tf.concat([passages, _runs(read, spans, numbers[pair])], 0)
        return *tf.unstack(questions.stack(), 2, axis=1), owners.stack(), passages

    return focus


def weakest(answers: tf.Tensor, owners: tf.Tensor, count: tf.Tensor, search: Search) -> tf.Tensor:
    """Choose the question that answers for each of `count` pairs. `owners` has each question's pair."""
    strength = tf.zeros_like(owners, tf.float32)
    if search["support"]:
        likeliest = tf.argmax(answers, 1, tf.int32)
        is_entailed, is_contradicted = (tf.cast(likeliest == each, tf.float32) for each in search["support"])
        strength = tf.nn.softmax(answers)[:, search["support"][0]] + is_entailed - is_contradicted
    is_stronger = strength > tf.gather(tf.math.unsorted_segment_min(strength, owners, count), owners)
    return tf.math.unsorted_segment_min(
        tf.where(is_stronger, tf.size(owners), tf.range(tf.size(owners))), owners, count
    )


@_plain
def _kept(keep: tf.Tensor, *tensors: tf.Tensor) -> tuple[tf.Tensor, ...]:
    return tuple(tf.gather(each, tf.where(keep)[:, 0]) for each in tensors)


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


@_plain
def _runs(read: tf.Tensor, spans: tf.Tensor, number: tf.Tensor) -> tf.Tensor:
    """Join the spans of neighbouring sentences. -> [n, 3]"""
    around = tf.pad(read, [[1, 1]])
    (starts,), (ends,) = _kept(read & ~around[:-2], spans[:, 0]), _kept(read & ~around[2:], spans[:, 1])
    return tf.stack([tf.fill(tf.shape(starts), number), starts, ends], 1)
