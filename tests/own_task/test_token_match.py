"""Several words a label, and the token match, against the stock model on one question at a time."""

import numpy as np
import pytest
import tensorflow as tf

from pct_tf.backbone.architectures import XLM_ROBERTA
from pct_tf.backbone.packed_batches import prediction_batches
from pct_tf.backbone.weights import load_backbone
from pct_tf.own_task.fitted_head import MatchingPCT
from pct_tf.own_task.token_match import TokenMatch, match_scores
from pct_tf.pct.pipeline import question_builder
from pct_tf.pct.questions import make_setup
from pct_tf.tasks.settings import Settings
from pct_tf.tasks.task_file import load_task
from pct_tf.training.batching import PADDING_PAIR, Layout
from pct_tf.training.dropout import Dropout
from tests import tiny


def plain_score(states, mask):
    before, after = states[1:mask], states[mask + 1 : -1]
    centre = np.concatenate([before, after]).mean(0)
    before, after = ((side - centre) / np.linalg.norm(side - centre, axis=1)[:, None] for side in (before, after))
    return (after @ before.T).max(1).mean()


@pytest.mark.parametrize("fixed_shapes", [False, True])
def test_packed_answers_equal_the_plain_computation(tmp_path, fixed_shapes):
    checkpoint, pairs = tiny.write_checkpoint(tmp_path, layers=3), tiny.make_pairs(9)
    setup = make_setup(load_task("xnli"), Settings(prompt="wordless"), checkpoint)
    assert len({len(own) for own in setup.label_ids}) == 3
    model = MatchingPCT(load_backbone(setup.pretrained), setup.label_ids, augmented=False)
    model.fitted_head = TokenMatch(3, model.special, share=0.75)
    model.fuse, slopes, intercepts = not fixed_shapes, np.array([9.0, -2, -7]), np.array([-1.0, 0, 1])
    model.fitted_head.set_weights([slopes, intercepts])
    questions = question_builder(setup).build_all(pairs["premise"], pairs["hypothesis"], np.zeros(len(pairs)))
    [(rows, batch)] = prediction_batches(questions, Layout(fixed_shapes=fixed_shapes), 128)
    part = {name: tf.constant(values[0]) for name, values in batch.items()}
    logits = tf.function(lambda part: model.label_logits(part, Dropout()), jit_compile=fixed_shapes)(part).numpy()
    labelled = {**part, "labels": tf.constant(pairs["label"].to_numpy("int32")[rows[0]])}
    losses = model.pair_losses(labelled, Dropout())[0]["loss"].numpy()
    assert np.isfinite(logits).all()

    for place in np.flatnonzero(rows[0] != PADDING_PAIR):
        row = rows[0, place]
        output, mask = model.backbone(questions[row][None], output_hidden_states=True), questions.mask_positions[row]
        words = output.logits[0, mask].numpy()
        cloze = np.array([words[list(own)].mean() for own in setup.label_ids])
        matched = plain_score(output.hidden_states[2][0].numpy(), mask) * slopes + intercepts
        np.testing.assert_allclose(logits[place], 0.25 * cloze + 0.75 * matched, atol=1e-4)
        assert losses[place] == pytest.approx(np.log(np.exp(words).sum()) - cloze[pairs["label"][row]], abs=1e-4)


def test_a_copy_scores_1_and_an_empty_side_0():
    ids = tf.constant([[0, 5, 6, 9, 6, 5, 2, 0, 9, 5, 2, 0, 5, 9, 2, 1]])
    states = tf.gather(tf.random.stateless_normal([10, 8], [1, 2]), ids)
    np.testing.assert_allclose(
        match_scores(states, ids, tf.constant([3, 8, 13]), XLM_ROBERTA.usual_ids), [1, 0, 0], atol=1e-6
    )
