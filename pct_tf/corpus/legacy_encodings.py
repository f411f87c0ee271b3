"""The encoding of a file that is not Unicode. Nothing in such a file names it, so a guess is always shown."""

import re

import charset_normalizer

from pct_tf.errors import InputError

# What spreadsheets write, the commonest first.
_CANDIDATES = [
    *("cp1252", "cp1250", "cp1254", "cp1251", "cp1253", "cp1256", "cp1255", "cp874"),
    *("gb18030", "cp932", "cp949", "big5", "euc_jp", "koi8_r", "mac_roman"),
]


def guess_encoding(sample: bytes, where: str) -> tuple[str, str]:
    """The encoding of `sample`, and the notice that shows what it makes of the text."""
    best = charset_normalizer.from_bytes(sample, cp_isolation=_CANDIDATES).best()
    if best is None:
        raise InputError(f"{where}: not UTF-8. Save the file as UTF-8, or name its encoding with --encoding.")
    words = re.findall(r"\w*[^\x00-\x7f]\w*", str(best))
    return best.encoding, f"{where} is not UTF-8. Read as {best.encoding}: {' '.join(words[:5])[:60]!r}."
