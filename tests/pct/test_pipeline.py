import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pct_tf import InputError
from pct_tf.backbone.packed_batches import prediction_batches
from pct_tf.backbone.packing import pack
from pct_tf.data.benchmarks import load_split
from pct_tf.pct.pipeline import PairedQuestions, question_builder
from pct_tf.pct.questions import draw_other_templates, make_setup, sampling_weights
from pct_tf.tasks.settings import DEFAULT_MODEL, Settings
from pct_tf.tasks.task_file import load_task
from pct_tf.training.batching import PADDING_PAIR, BatchPlan, Layout
from tests import tiny
from tests.tiny import PAD, START

TASK = load_task("xnli")
LANGUAGES = list(TASK.prompt().templates)


def questions_of(model, pairs, batch_size=8, layout=None, epochs=3, **changes):
    setup = make_setup(TASK, Settings(**changes), model)
    plan = BatchPlan(len(pairs), batch_size, epochs, seed=1)
    return PairedQuestions(setup, question_builder(setup), pairs, plan, layout or Layout())


def question_at(input_ids, slot):
    """Read a question back out of a packed row."""
    row, column = input_ids[slot // input_ids.shape[1]], slot % input_ids.shape[1]
    starts = np.flatnonzero(row == START)
    ids = row[starts[starts <= column][-1] : min(starts[starts > column], default=len(row))]
    return tuple(ids[ids != PAD])


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 128), max_size=80))
def test_packing_places_every_item_once_and_overfills_no_row(lengths):
    rows = pack(lengths, 128)
    assert sorted(item for row in rows for item in row) == list(range(len(lengths)))
    fills = [sum(lengths[item] for item in row) for row in rows]
    assert max(fills, default=0) <= 128
    assert sum(fill <= 64 for fill in fills) <= 1


def test_batches_are_cut_once_from_shuffled_rows_and_reordered_each_epoch():
    plan = BatchPlan(100, 10, 3, seed=1)
    first, second = ([tuple(rows) for rows in plan.epoch(epoch)] for epoch in (0, 1))
    assert first != second
    assert set(first) == set(second)
    assert sorted(row for rows in first for row in rows) == list(range(100))
    # A file grouped by label has one label in rows 0 to 49.
    assert sum(min(rows) < 50 <= max(rows) for rows in first) >= 9
    assert set(map(tuple, BatchPlan(100, 10, 3, 1, recut=True).epoch(1))) != set(first)
    assert [tuple(rows) for _, rows in plan.batches(13)] == [tuple(rows) for _, rows in plan.batches()][13:]


@pytest.mark.parametrize("layout", [Layout(), Layout(2, 2), Layout(fixed_shapes=True), Layout(8, 1, fixed_shapes=True)])
def test_an_epoch_holds_each_pairs_two_questions_and_its_label_once(tiny_model, layout):
    pairs = tiny.make_pairs(21)
    questions = questions_of(tiny_model, pairs, layout=layout, epochs=1)
    dataset, found = questions.dataset(), []
    for batch in dataset.as_numpy_iterator():
        assert batch["weights"].sum() == pytest.approx(1)
        for part, place in zip(*np.nonzero(batch["weights"]), strict=True):
            views = (question_at(batch["input_ids"][part], slot) for slot in batch["slots"][part, :, place])
            found.append((*views, batch["labels"][part, place]))
    original, augmented = questions.views(0)
    assert sorted(found) == sorted((tuple(original[i]), tuple(augmented[i]), pairs.label[i]) for i in range(21))
    assert all(first != second for first, second, _ in found)
    assert all(spec.shape.is_fully_defined() for spec in dataset.element_spec.values()) == layout.fixed_shapes


@pytest.mark.parametrize("layout", [Layout(), Layout(3, fixed_shapes=True)])
def test_prediction_batches_hold_every_question_once(tiny_model, layout):
    questions = questions_of(tiny_model, tiny.make_pairs(700)).original
    found, shapes = {}, set()
    for rows, batch in prediction_batches(questions, layout, 128):
        shapes.add((batch["input_ids"].shape, batch["slots"].shape))
        for part, place in zip(*np.nonzero(rows != PADDING_PAIR), strict=True):
            assert rows[part, place] not in found
            found[rows[part, place]] = question_at(batch["input_ids"][part], batch["slots"][part, 0, place])
    assert found == {row: tuple(questions[row]) for row in range(700)}
    assert len(shapes) == 1 or not layout.fixed_shapes


@pytest.mark.parametrize("fresh", [False, True])
def test_the_other_language_is_drawn_once_unless_fresh_templates_are_asked_for(tiny_model, fresh):
    questions = questions_of(tiny_model, tiny.make_pairs(20), fresh_templates=fresh)
    first, second = (questions.views(epoch)[1].ids.tolist() for epoch in (0, 1))
    assert (first != second) == fresh


def test_a_translated_pair_is_first_asked_in_its_own_language(tiny_model):
    pairs = tiny.make_pairs(60, language="de")
    tokenizer = make_setup(TASK, Settings(), tiny_model).pretrained.tokenizer
    original, augmented = questions_of(tiny_model, pairs).views(0)
    assert all("Frage:" in tokenizer.decode(original[row].tolist()) for row in range(60))
    assert not any("Frage:" in tokenizer.decode(augmented[row].tolist()) for row in range(60))


@pytest.mark.parametrize(("sampling", "power"), [("uniform", 0), ("proportional", 1), ("inverse", -1)])
def test_template_frequencies_match_their_weights(sampling, power):
    weights = sampling_weights(LANGUAGES, "en", sampling, TASK.template_weights)
    drawn = draw_other_templates(np.zeros(200_000, np.int32), weights, np.random.default_rng(0))
    expected = np.array([0] + [TASK.template_weights[language] ** power for language in LANGUAGES[1:]])
    np.testing.assert_allclose(np.bincount(drawn) / len(drawn), expected / expected.sum(), rtol=0.04)


def test_weighted_sampling_needs_weights():
    with pytest.raises(InputError, match="template_weights for it"):
        sampling_weights(["en", "fr", "it"], "en", "inverse", {"fr": 1.0})


@pytest.mark.real
def test_fixed_shapes_on_multinli_use_at_most_55_percent_of_the_padded_slots(real_data):
    sample = load_split(TASK, real_data, "train").pairs
    # As many batches as the whole corpus has, since the fullest of them sets the shape.
    pairs = pd.concat([sample] * 19, ignore_index=True)[:392_702]
    questions = questions_of(DEFAULT_MODEL, pairs, 64, Layout(fixed_shapes=True), epochs=1)
    _, rows, width = questions.spec["input_ids"].shape
    assert rows * width <= 0.55 * (2 * 64 * 128)
    assert sum(np.count_nonzero(batch["weights"]) for batch in questions.dataset().as_numpy_iterator()) == 392_702
