"""The steps in NumPy and in TensorFlow ops give the same questions and the same answers."""

import dataclasses
import functools
import json
import unicodedata

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from pct_tf.backbone.pretrained import load_tokenizer
from pct_tf.deploy import graph_postprocessor as graph_postprocessor
from pct_tf.pct.questions import make_preprocessor
from pct_tf.tasks.graph_preprocessor import QuestionBuilder
from pct_tf.tasks.languages import language_codes
from pct_tf.tasks.processing import Postprocessor, is_blank, language_code
from pct_tf.tasks.task_file import load_task
from tests import tiny

QUICK = settings(derandomize=True, deadline=None, max_examples=60, database=None)
_PARTS = [" <mask>", "[SEP]", "The dog runs " * 12, "?! ", "<SKU>", " dogcook", "ΟΔΟΣ", "İé\u0301", "a" * 101, "答案😀"]
# Python and TensorFlow may follow different versions of Unicode, so only characters that it has long had are drawn.
_OLD = [chr(code) for code in range(0x3100) if unicodedata.ucd_3_2_0.category(chr(code)) != "Cn"]
CHARACTER = st.sampled_from(_OLD) | st.characters(max_codepoint=0xFF)
TEXT = st.lists(st.text(CHARACTER, max_size=9) | st.sampled_from(_PARTS), max_size=5).map("".join)
LANGUAGE = st.sampled_from(["de", " FR-ca", "German", "zho_Hans", "\xa0Ur", "nan", ""]) | st.text(CHARACTER, max_size=4)


@pytest.fixture(scope="module", params=["xlm-roberta", "deberta-v2", "bert", "bert, uncased"])
def builder_of(request, tmp_path_factory):
    kind, folder = request.param.partition(",")[0], tmp_path_factory.mktemp("model")
    tiny.write_checkpoint(folder, kind=kind, spare_ids=2)
    if kind != "bert":
        tiny.add_tokens(folder)
    elif "uncased" in request.param:
        (folder / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": True}))
    tokenizer = load_tokenizer(folder)
    encoder = tokenizer.graph_encoder()

    @functools.cache
    def make(prompt):
        preprocessor = make_preprocessor(tokenizer, load_task("xnli").prompt(prompt), "en", 64)
        preprocessor = dataclasses.replace(preprocessor, symmetric=prompt == "soft")
        return tokenizer, QuestionBuilder(preprocessor, encoder)

    return make


@QUICK
@given(
    st.sampled_from(["authors", "soft"]), st.lists(st.tuples(TEXT, TEXT, st.integers(0, 14)), min_size=1, max_size=4)
)
@example("soft", [("ab", "ba", 0), ("bé", "béa"[:2], 0), ("éa", "éB", 0), ("b", "aa", 0)])
@example("authors", [(part, "", 0) for part in _PARTS])
def test_questions(builder_of, prompt, rows):
    tokenizer, builder = builder_of(prompt)
    premises, hypotheses, numbers = (np.array(column, object) for column in zip(*rows, strict=True))
    numbers = numbers.astype(int) % len(builder.languages)
    built = builder.build_all(premises, hypotheses, numbers)
    for row, number in enumerate(numbers):
        question = builder.preprocessor.question(
            tokenizer.encode, premises[row], hypotheses[row], builder.languages[number]
        )
        assert question == (built[row].tolist(), built.was_cut[row])
        assert builder.preprocessor.mask_position(question.ids) == built.mask_positions[row]


@QUICK
@given(st.lists(LANGUAGE, min_size=1, max_size=6), st.none() | st.floats(0.05, 0.95), st.integers(0, 99))
def test_answers(texts, at, seed):
    offsets, threshold = {"de": [1.0, -2.0, 1.0], "en": [0.0, 0.5, -0.5]}, at and {"label": "b", "probability": at}
    postprocessor = Postprocessor(("a", "b", "c"), "en", language_codes(), offsets, threshold, {"fr": [0.0, 0.0, 99.0]})
    logits = np.random.default_rng(seed).normal(size=(len(texts), 3)).astype(np.float32)
    codes, graph_codes = (
        [language_code(text, language_codes()) for text in texts],
        graph_postprocessor.languages(postprocessor, tf.constant(texts)),
    )
    assert codes == [code.decode() for code in graph_codes.numpy()]
    assert list(map(is_blank, texts)) == graph_postprocessor.is_blank(tf.constant(texts)).numpy().tolist()

    probabilities, labels = postprocessor.decide(logits, codes)
    expected = softmax(logits + np.array([offsets.get(code or "en", [0, 0, 0]) for code in codes]), axis=1)
    np.testing.assert_allclose(probabilities, expected, atol=1e-6)
    likeliest = np.where(np.array(codes) == "fr", 2, expected.argmax(1))
    np.testing.assert_array_equal(labels == 1, expected[:, 1] >= at if at else likeliest == 1)
    assert at or labels.tolist() == likeliest.tolist()
    graph_probabilities, graph_labels = graph_postprocessor.decide(postprocessor, tf.constant(logits), graph_codes)
    np.testing.assert_allclose(graph_probabilities, probabilities, atol=1e-6)
    np.testing.assert_array_equal(graph_labels, labels)
