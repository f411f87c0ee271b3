import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import XLMRobertaTokenizer

import pct_tf
from pct_tf.backbone.hub import required_file
from pct_tf.backbone.pretrained import load_tokenizer
from pct_tf.pct.questions import make_preprocessor
from pct_tf.tasks.graph_preprocessor import QuestionBuilder
from pct_tf.tasks.settings import DEFAULT_MODEL
from pct_tf.tasks.task import LabelWord, Prompt
from pct_tf.tasks.task_file import load_task
from tests import tiny
from tests.tiny import END, PAD, START

TEMPLATES = load_task("xnli").prompt().templates
LIMIT = 48


def make_builder(tokenizer, templates, max_length, strip_punctuation=False):
    preprocessor = make_preprocessor(tokenizer, Prompt(templates, (), strip_punctuation), "en", max_length)
    return QuestionBuilder(preprocessor, tokenizer.graph_encoder())


@pytest.fixture(scope="module")
def tokenizer(tiny_model):
    return load_tokenizer(tiny_model)


@pytest.fixture(scope="module")
def builder(tokenizer):
    return make_builder(tokenizer, TEMPLATES, LIMIT)


def build(builder, premise, hypothesis, language="en"):
    texts = (np.array([text], object) for text in (premise, hypothesis))
    return builder.build_all(*texts, np.array([builder.languages.index(language)]))


def stock_ids(stock, template, premise, hypothesis):
    first, second = template.fill(premise, hypothesis).removeprefix("<s>").removesuffix("</s>").split("</s></s>")
    return stock(first, second)["input_ids"]


def test_ids_equal_the_stock_tokenizers_with_languages_mixed(tokenizer, tiny_model):
    stock, pairs = XLMRobertaTokenizer(str(tiny_model / "sentencepiece.bpe.model")), tiny.make_pairs(30)
    numbers, templates = np.arange(30) % 15, list(TEMPLATES.values())
    questions = make_builder(tokenizer, TEMPLATES, 256).build_all(pairs.premise.array, pairs.hypothesis.array, numbers)
    for row, number in enumerate(numbers):
        assert questions[row].tolist() == stock_ids(stock, templates[number], pairs.premise[row], pairs.hypothesis[row])


TEXT = st.lists(
    st.text(max_size=30) | st.sampled_from(["<mask>", "</s>", "<s>", "<pad>", "{hypothesis}", "The man sings " * 40]),
    max_size=4,
).map("".join)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(TEXT, TEXT, st.sampled_from(list(TEMPLATES)))
def test_any_text_gives_one_mask_the_whole_prompt_and_a_length_within_the_limit(
    builder, tokenizer, premise, hypothesis, language
):
    question = build(builder, premise, hypothesis, language)
    ids = question[0].tolist()
    assert len(ids) <= LIMIT
    assert [ids.count(token) for token in (tokenizer.mask, START, END, PAD)] == [1, 1, 3, 0]
    assert (ids[0], ids[-1], ids[question.mask_positions[0]]) == (START, END, tokenizer.mask)
    text = tokenizer.decode(ids)
    for part in TEMPLATES[language].items:
        if isinstance(part, str):
            assert tokenizer.decode(tokenizer.encode(part)).strip() in text


@pytest.mark.parametrize(("premise_words", "hypothesis_words"), [(600, 2), (2, 600), (600, 600)])
def test_the_longer_sentence_is_cut_first(builder, tokenizer, premise_words, hypothesis_words):
    question = build(builder, "Yes " * premise_words, "No " * hypothesis_words)
    ids = question[0].tolist()
    kept = [ids.count(tokenizer.encode(word)[0]) for word in ("Yes", "No")]
    assert question.was_cut[0]
    assert len(ids) == LIMIT
    if premise_words == hypothesis_words:
        assert abs(kept[0] - kept[1]) <= 1
    else:
        assert kept[premise_words > hypothesis_words] == 2


def test_baseline_patterns_lose_final_punctuation_and_number_their_soft_tokens(tokenizer):
    builder = make_builder(tokenizer, load_task("xnli").prompt("soft").templates, 128, strip_punctuation=True)
    text = tokenizer.decode(build(builder, "The man sings. ", "The dog runs?!")[0].tolist())
    assert text == "<s> The man sings . The dog runs ?<soft1><soft2><soft3><soft4><mask> .</s>"


def test_a_template_longer_than_the_limit_is_refused(tokenizer):
    with pytest.raises(pct_tf.InputError, match=r"template for en takes \d+ tokens"):
        make_builder(tokenizer, TEMPLATES, 8)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((LabelWord("Yes"), LabelWord("Yes No")), r"splits into \['▁Yes', '▁No'\]"),
        ((LabelWord("Yes"), LabelWord("☃")), "<unk>"),
        ((LabelWord("Yes"), LabelWord("nothing", exact=True)), "must be one piece"),
        ((LabelWord("Yes"), LabelWord("</s>", exact=True)), "must be one piece"),
        ((LabelWord("Yes"), LabelWord("▁Yes", exact=True)), "'a' and 'b' have the same piece"),
    ],
)
def test_unusable_label_words_are_refused(tokenizer, words, message):
    with pytest.raises(pct_tf.InputError, match=message):
        tokenizer.label_ids(["a", "b"], [[LabelWord("Maybe"), words[0]], words[1:]])


def test_a_prompt_in_an_unknown_language_uses_the_source_template(tiny_model, caplog):
    def ask(language):
        return pct_tf.prompt("xnli", language, "The dog runs.", "It waits.", model=tiny_model)["input_ids"]

    assert ask("Deutsch") == ask("en") != ask("German") == ask("deu_Latn") == ask("de")
    assert "no template for deutsch" in caplog.text


@pytest.mark.real
def test_the_known_example_and_label_pieces():
    question = pct_tf.prompt("xnli", "EN", "A man plays a guitar.", "A person makes music.")
    expected = "0 62 332 11301 7 10 101275 5 2 2 68185 12 62 3445 30482 19612 5 32 130373 12 250001 2"
    assert (" ".join(map(str, question["input_ids"])), question["mask_position"]) == (expected, 20)
    task, tokenizer = load_task("xnli"), load_tokenizer(DEFAULT_MODEL)
    assert tokenizer.label_ids(task.labels, task.prompt().words) == ((63736,), (11354,), (157,))
    assert list(map(len, tokenizer.label_ids(task.labels, task.prompt("wordless").words))) == [18, 17, 20]
    cut = pct_tf.prompt("xnli", "en", "A man plays. " * 100, "A person makes music.")
    assert cut["input_ids"][-14:] == question["input_ids"][-14:]


@pytest.mark.real
@pytest.mark.parametrize(("name", "folder"), [("xnli", "xnli"), ("pawsx", "paws-x")])
def test_ids_equal_the_stock_tokenizers_on_real_pairs(real_data, name, folder):
    file, templates = required_file(DEFAULT_MODEL, "sentencepiece.bpe.model"), load_task(name).prompt().templates
    stock, tokenizer = XLMRobertaTokenizer(str(file)), load_tokenizer(DEFAULT_MODEL)
    builder, ties = make_builder(tokenizer, templates, 512), 0
    for number, (language, template) in enumerate(templates.items()):
        table = pd.read_parquet(next((real_data / folder / language).glob("validation-*")))[::5]
        premises, hypotheses = (table[column].array for column in table.columns.difference(["id", "label"], sort=False))
        questions = builder.build_all(premises, hypotheses, np.full(len(table), number))
        for row, pair in enumerate(zip(premises, hypotheses, strict=True)):
            ours, theirs = questions[row].tolist(), stock_ids(stock, template, *pair)
            if ours != theirs:
                # A run of one character, such as "....", can be split in two equally likely ways.
                ties += 1
                assert (tokenizer.decode(ours), sorted(ours)) == (tokenizer.decode(theirs), sorted(theirs))
                assert any(len(list(run)) > 2 for _, run in itertools.groupby(" ".join(pair)))
    assert ties <= 10
