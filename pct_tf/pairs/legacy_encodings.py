"""The encoding of a file that is not Unicode. Nothing in such a file names it, so a guess is always shown."""

import itertools
import re
from contextlib import suppress

import charset_normalizer

from pct_tf.errors import InputError

# charset-normalizer takes most Spanish in cp1252 for cp1250, so Latin code pages are told apart by their alphabets:
# in the right one, each line is spelled with the letters of one language.
_WESTERN = "àâçéèêëîïôœùûüÿ áéíñóúü äöüßé àáâãçéêíóôõú àèéìòù åäöé æøåé àçèéíïòóúü"
_ALPHABETS = {
    "cp1252": _WESTERN,
    "cp1250": "ąćęłńóśźż áčďéěíňóřšťúůýž áäčďéíĺľňóôŕšťúýž áéíóöőúüű ăâîşţ čćđšž",
    "cp1254": "çğıİöşüâîû",
    "mac_roman": _WESTERN,
    "cp850": _WESTERN,
}
_OTHER_SCRIPTS = ["cp1251", "koi8_r", "cp1253", "cp1256", "cp1255", "cp874", "gb18030", "big5", "cp932", "cp949"]
# Signs that may stand anywhere, and signs that never stand inside a word.
_SIGNS = re.compile(r"[’´–—…\xa0\xad]|(?<![^\W\d])[‘“”„«»¿¡€£¥§©°±×•·½¼¾µ]|[‘“”«»€°®™²³ºª](?![^\W\d])")
_LEAST_LETTERS = 12


def guess_encoding(sample: bytes, where: str) -> tuple[str, str]:
    """The encoding of `sample`, and the notice that shows what it makes of the text."""
    encoding = _latin_encoding(sample) or _other_encoding(sample)
    if encoding is None:
        raise InputError(
            f"{where}: not UTF-8, and its encoding is unclear. Save the file as UTF-8, or name the encoding with "
            "--encoding, such as cp1252, cp1251, gbk, cp932 or cp949."
        )
    words = " ".join(re.findall(r"\w*[^\x00-\x7f]\w*", sample.decode(encoding))[:5])[:60]
    return encoding, f"{where}: not UTF-8, so read as {encoding}, giving {words!r}. If that is wrong, pass --encoding."


def _latin_encoding(sample: bytes) -> str | None:
    misfits = {}
    for encoding, alphabets in _ALPHABETS.items():
        with suppress(UnicodeDecodeError):
            lines = sample.decode(encoding).strip("\n").split("\n")
            misfits[encoding] = sum(not _is_spelled_in(line, alphabets) for line in lines) / len(lines)
    # The first of equals is the commonest. Foreign names may spoil a few lines.
    best = min(misfits, key=lambda encoding: misfits[encoding])
    return best if misfits[best] <= 0.15 else None


def _is_spelled_in(line: str, alphabets: str) -> bool:
    line = _SIGNS.sub(" ", line)
    if re.search(r"[^\x00-\x7f]{5}", line) or any(not char.isascii() for char in _inner_capitals(line)):
        return False
    letters = {char for char in line if not char.isascii()}
    return any(letters <= set(alphabet + alphabet.upper()) for alphabet in alphabets.split())


def _inner_capitals(line: str) -> list[str]:
    return [char for before, char in itertools.pairwise(line) if before.islower() and char.isupper()]


def _other_encoding(sample: bytes) -> str | None:
    best = charset_normalizer.from_bytes(sample, cp_isolation=_OTHER_SCRIPTS).best()
    if best is None:
        return None
    # Accents misread as another script stand alone among Latin letters, where real words of it form runs.
    foreign = sum(not char.isascii() for char in str(best))
    in_runs = sum(map(len, re.findall(r"[^\x00-\x7f]{3,}", str(best))))
    return best.encoding if in_runs >= max(_LEAST_LETTERS, foreign / 2) else None
