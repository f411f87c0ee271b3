"""A tokenizer.json gives its own ids, or is refused."""

import shutil

import pytest
import tokenizers
from tokenizers import normalizers, pre_tokenizers
from transformers import DebertaV2TokenizerFast

from pct_tf import InputError
from pct_tf.backbone.pretrained import load_tokenizer


@pytest.fixture
def save(tiny_deberta, tmp_path):
    def save(**steps):
        load_tokenizer(tiny_deberta).for_transformers(DebertaV2TokenizerFast, tmp_path).save_pretrained(tmp_path)
        shutil.copy(tiny_deberta / "config.json", tmp_path)
        theirs = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
        for name, step in steps.items():
            setattr(theirs, name, step)
        theirs.save(str(tmp_path / "tokenizer.json"))
        return theirs

    return save


def test_nfc_in_place_of_sentencepieces_normalizer(save, tmp_path):
    spaces = normalizers.Replace(tokenizers.Regex(r"\s{2,}|[\n\r\t]"), " ")
    theirs = save(normalizer=normalizers.Sequence([spaces, normalizers.NFC(), normalizers.Strip(left=False)]))
    text = "Re\u0301ponse  ho\u0309i\nlo\u031b\u0300i lơ\u0300i Ｔhe dog"
    assert load_tokenizer(tmp_path).encode(text) == theirs.encode(text, add_special_tokens=False).ids


@pytest.mark.parametrize(
    "steps",
    [
        {"pre_tokenizer": pre_tokenizers.Sequence([pre_tokenizers.Punctuation(), pre_tokenizers.Metaspace()])},
        {"normalizer": normalizers.Lowercase()},
    ],
)
def test_a_step_that_we_lack_is_refused(save, tmp_path, steps):
    save(**steps)
    with pytest.raises(InputError, match="has a step that SentencePiece lacks"):
        load_tokenizer(tmp_path)
