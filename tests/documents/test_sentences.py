import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from pct_tf.documents.graph_search import GRAPH
from pct_tf.documents.search import NUMPY
from pct_tf.documents.sentences import is_one_sentence, outline, split_sentences


def split(text, shortest=2, longest=384, xp=NUMPY):
    return split_sentences(xp, text, shortest, longest, 80)


def titled(text):
    """Each sentence that is no title, with those over it."""
    sentences = split(text)
    titles, is_title, _ = outline(NUMPY, sentences)
    return {
        sentences.texts[own]: [sentences.texts[each] for each in titles[:, own] if each != own]
        for own in np.flatnonzero(~is_title)
    }


@pytest.mark.parametrize(
    ("sentences", "between"),
    [
        (["Dr. J. R. Smith met the U.S. Army on 3. Oktober.", '"Did it cost 3.5 million?"', "Nobody knew! [1]"], " "),
        (
            [
                "It has approx. 9,000 people.",
                "The price is 30.",
                "Ask Rao.",
                "It weighs 2 kg.",
                "Take vitamin C.",
                "It helps.",
            ],
            " ",
        ),
        (
            ["Das kostet ca. 40 Euro inkl. Versand.", "Wir sind im 3. Stock.", "Es sind 12.", "Siehe Nr. 4 bzw. S. 7."],
            " ",
        ),
        (["Il y a env. 300 places.", "Цена ок. 5 тыс. 300 руб.", "संस्थापक डॉ. सेन हैं।", "أسسها د. سامي."], " "),
        (["A line that a PDF\r\nwrapped in the middle.", "A heading with no stop", "The last line."], "\r\n\r\n"),
        (
            [
                "It is no longer permitted to\n    light fires.",
                "Nach der neuen Satzung ist es am Strand verboten, ein\nFeuer zu machen.",
            ],
            " ",
        ),
        (
            [
                "根据今年的新规定，任何单位和个人一律不得\n在海滩上点燃篝火。",
                "积分永久有效。",
                "他说：“好！”",
                "免费。",
            ],
            "",
        ),
        (["the market is on saturdays.", "the museum is free"], " "),
        (["Steps:", "1. Open it.", "2. Close it", "- one more"], "\n"),
        (["รถไฟออกจากกรุงเทพตอนแปดโมงเช้า", "ฝนตกหนักทำให้มาถึงช้าสองชั่วโมง"], " "),
        (["ट्रेन सुबह आठ बजे चली।", "बारिश से वह देर से पहुँची।"], " "),
        (["هل غادر القطار في الثامنة؟", "وصل متأخرا بسبب المطر."], "  "),
    ],
)
def test_ends_are_found(sentences, between):
    assert split(f" {between.join(sentences)}\n").texts.tolist() == sentences
    assert is_one_sentence(NUMPY, [*sentences, between.join(sentences)]).tolist() == [*[True] * len(sentences), False]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "It is open. We refuse:\n\n- Paint\n\n- Tyres. Old ones too.\nPlease call.",
            {
                "It is open.": [],
                **{item: ["We refuse:"] for item in ("- Paint", "- Tyres.", "Old ones too.")},
                "Please call.": [],
            },
        ),
        ("不接受：\n油漆\n轮胎\n请提前预约。", {"油漆": ["不接受："], "轮胎": ["不接受："], "请提前预约。": []}),
        ("A100\nIt is red.\nB200\nWeight: 2 kg", {"It is red.": ["A100"], "Weight: 2 kg": ["B200"]}),
        (
            "# A100\n## Battery\nLong.\n## Size\nSmall.\n# B200\nBig.",
            {"Long.": ["# A100", "## Battery"], "Small.": ["# A100", "## Size"], "Big.": ["# B200"]},
        ),
        ("Banned:\n- Pets\n  - Dogs\n- Fires", {"- Dogs": ["Banned:", "- Pets"], "- Fires": ["Banned:"]}),
        (
            "A100\nIt is red.\n\x1eIt is blue.\x1eWe refuse:\x1e- Paint\x1e",
            {"It is red.": ["A100"], "It is blue.": [], "We refuse:": [], "- Paint": []},
        ),
    ],
)
def test_a_sentence_knows_its_heading_and_lead_in(text, expected, newline):
    assert titled(text.replace("\n", newline)) == expected


def test_scraps_join_but_never_across_contexts():
    sentences = split("a. B. Yes! No!\x1eHm\x1e\x1eOk. Then it rained.", shortest=12)
    assert sentences.texts.tolist() == ["a. B. Yes! No!", "Hm", "Ok. Then it rained."]
    assert len(set(sentences.contexts)) == 3


@pytest.mark.parametrize("text", ["word " * 500, "字" * 2000])
def test_text_with_no_end_is_split_and_nothing_is_lost(text):
    pieces = split(text, 12, 100).texts
    assert max(map(len, pieces)) <= 101 and "".join(pieces).replace(" ", "") == text.replace(" ", "")


_PARTS = ["The dog runs", ". ", "Mr.", "。", "”", "\n", "\r\n", "\x00", "\x01", " ", "ฝนตกหนักทำให้มา" * 2, "字" * 70]
_PARTS += ["😀", "\ufeff", "\x1e", ":\n", "\n- ", "\n  - ", "\n# ", "**", "[1]", "am 3.", "and so on"]


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.lists(st.sampled_from(_PARTS) | st.text(max_size=4), max_size=25).map("".join))
def test_the_graph_finds_the_same_sentences(text):
    ours, theirs = split(text, 12, 140), split(tf.constant(text), 12, 140, GRAPH)
    assert [each.decode() for each in theirs.texts.numpy()] == ours.texts.tolist()
    assert [text[start:end] for start, end in zip(ours.starts, ours.ends, strict=True)] == ours.texts.tolist()
    for first, second in zip((*ours[1:], *outline(NUMPY, ours)), (*theirs[1:], *outline(GRAPH, theirs)), strict=True):
        assert first.tolist() == second.numpy().tolist()
