import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from pct_tf.documents import graph_search
from pct_tf.documents.sentences import sentence_spans


@pytest.mark.parametrize(
    ("sentences", "between"),
    [
        (
            ["Dr. J. R. Smith met the U.S. Army on 3. Oktober.", '"Did it cost 3.5 million?"', "Nobody would say! [1]"],
            " ",
        ),
        (["A line that a PDF\r\nwrapped in the middle.", "A heading with no stop", "The last line."], "\r\n\r\n"),
        (["火车今天早上八点从北京出发了。", "他说：“我们中午就能到上海！”", "可是大雨让它晚了两个小时。"], ""),
        (["รถไฟออกจากกรุงเทพตอนแปดโมงเช้า", "ฝนตกหนักทำให้มาถึงช้าสองชั่วโมง"], " "),
        (["ट्रेन सुबह आठ बजे चली।", "बारिश से वह देर से पहुँची।"], " "),
        (["هل غادر القطار في الثامنة؟", "وصل متأخرا بسبب المطر."], "  "),
    ],
)
def test_ends_are_found(sentences, between):
    text = f" {between.join(sentences)}\n"
    assert [text[slice(*span)] for span in sentence_spans(text, 12, 384)] == sentences


@pytest.mark.parametrize("text", ["word " * 500, "字" * 2000])
def test_text_with_no_end_is_split_and_nothing_is_lost(text):
    pieces = [text[slice(*span)] for span in sentence_spans(text, 12, 100)]
    assert max(map(len, pieces)) <= 101 and "".join(pieces).replace(" ", "") == text.replace(" ", "")


_PARTS = [
    "The dog runs",
    ". ",
    "Mr.",
    "。",
    "”",
    "\n",
    "\r\n",
    "\x00",
    "\x01",
    " ",
    "ฝนตกหนักทำให้มา",
    "字" * 70,
    "😀",
    "\ufeff",
]


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.lists(st.sampled_from(_PARTS) | st.text(max_size=4), max_size=25).map("".join))
def test_the_graph_finds_the_same_sentences(text):
    spans = sentence_spans(text, 12, 140)
    texts, found = graph_search.sentences(tf.constant(text), 12, 140)
    assert found.numpy().tolist() == list(map(list, spans))
    assert [each.decode() for each in texts.numpy()] == [text[slice(*span)] for span in spans]
