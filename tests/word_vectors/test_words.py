import unicodedata

import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from pct_tf.errors import InputError
from pct_tf.word_vectors import lookup as word_ops
from pct_tf.word_vectors.words import check_spaced_language, check_spaced_text, split_words


def split_in_graph(texts):
    return [[word.decode() for word in words] for words in word_ops.split_words(tf.constant(texts)).to_list()]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don’t stop, Bob!", "don ' t stop , bob !"),
        ("Don 't stop , Bob !", "don ' t stop , bob !"),
        ("Ο ΔΡΌΜΟΣ είναι κλειστός.", "ο δρόμος είναι κλειστός ."),
        ("«Всё хорошо», — сказал он", "« всё хорошо » , — сказал он"),
        ("वह घर गया।", "वह घर गया ।"),
        ("\ufeffSilben\u00adtrennung\u00a0kostet\t3,50\u202f€\r\n", "silbentrennung kostet 3 , 50 €"),
        ("one\u200btwo", "one two"),
        (" \n", ""),
    ],
)
def test_words_in_python_and_in_the_graph(text, words):
    assert split_words(text) == words.split()
    assert split_in_graph([text]) == [words.split()]


def test_the_two_splitters_agree_on_every_assigned_character():
    # Those of Unicode 3.2: the two regex engines learn newer characters at different times.
    characters = [chr(code) for code in range(0x20000)]
    characters = [one for one in characters if unicodedata.ucd_3_2_0.category(one) not in ("Cn", "Cs")]
    texts = ["".join(f"a{one}b {one} " for one in characters[at : at + 50]) for at in range(0, len(characters), 50)]
    assert split_in_graph(texts) == [split_words(text) for text in texts]


@settings(deadline=None, max_examples=50)
@given(st.lists(st.text("aZ9 ΣσİßЙ'’.-\u0301\u00ad\u00a0\u200b\n\x00😀\\", max_size=12), min_size=1, max_size=20))
def test_the_two_splitters_agree_on_awkward_sequences(texts):
    assert split_in_graph(texts) == [split_words(text) for text in texts]


@pytest.mark.parametrize("text", ["他说他不会来。", "彼は来ないと言った。", "เขาบอกว่าจะไม่มา"])
def test_a_script_without_spaces_is_refused(text):
    with pytest.raises(InputError, match=r"notes\.txt is written without spaces"):
        check_spaced_text(text, "notes.txt")
    check_spaced_text(f"The sign on the door of the shop said {text}", "notes.txt")


def test_a_language_without_spaces_is_refused():
    with pytest.raises(InputError, match="'th' is written without spaces"):
        check_spaced_language("th")
