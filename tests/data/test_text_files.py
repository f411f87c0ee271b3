"""Delimited and JSON files as people save them."""

import gzip
import io
import json

import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pct_tf.data import options, text_files
from pct_tf.data.options import ReadOptions
from pct_tf.data.reader import read_pairs
from pct_tf.errors import InputError
from pct_tf.word_vectors import skipgram

TSV = "premise\thypothesis\tlabel\n"
CSV = "premise,hypothesis,label\n"
ROWS = [["It rains, again.", "It is wet.", 0], ["Le café est fermé.", "Il est ouvert.", 2]]
CLEAN = TSV + "It rains, again.\tIt is wet.\tentailment\nLe café est fermé.\tIl est ouvert.\tcontradiction\n"
RECORDS = [dict(zip(("premise", "hypothesis", "label"), row, strict=True)) for row in ROWS]


def rows(path, task, **settings):
    return read_pairs(path, task, ReadOptions(**settings))[["premise", "hypothesis", "label"]].to_numpy().tolist()


ORDINARY = {
    "semicolons": CLEAN.replace("\t", ";"),
    "pipes": CLEAN.replace("\t", "|"),
    "commas": CLEAN.replace("It rains, again.", '"It rains, again."').replace("\t", ","),
    "comma and space": CLEAN.replace("It rains, again.", '"It rains, again."').replace("\t", ", "),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "title rows": "Our pairs, May\n\nsep=\t\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\t\t\n\n"),
    "trailing separators": CLEAN.replace("\n", "\t\t\n"),
    "extra columns": "".join(f"x\t{line}\tnote\n" for line in CLEAN.splitlines()),
    "case and spaces": CLEAN.replace(TSV, " Premise \tHYPOTHESIS\tGold Label\n").replace("entailment", " ENTAILMENT "),
    "full-width label": CLEAN.replace("entailment", "ｅｎｔａｉｌｍｅｎｔ"),
    "no header": CLEAN.removeprefix(TSV),
    "no header, semicolons": CLEAN.removeprefix(TSV).replace("\t", ";"),
    "header again": CLEAN + "\ufeff" + TSV,
    "all quoted": "".join('"' + line.replace("\t", '"\t"') + '"\n' for line in CLEAN.splitlines()),
    "gzip": gzip.compress(CLEAN.encode()),
    "json lines": "".join(json.dumps(record) + "\n\n" for record in RECORDS),
    "json array": json.dumps(RECORDS, indent=2),
    "json in an object": json.dumps({"data": RECORDS}),
    "json under a comment": "# exported in May\n" + "\n// next\n".join(map(json.dumps, RECORDS)),
    "json objects of several lines": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "json by column": pd.DataFrame(RECORDS).to_json(),
    "json lists by column": json.dumps(pd.DataFrame(RECORDS).to_dict("list")),
    **{f"json as pandas' {way}": pd.DataFrame(RECORDS).to_json(orient=way) for way in ("index", "split", "table")},
    "nested json": "".join(json.dumps({"id": 1, "row": record}) + "\n" for record in RECORDS),
    "labels in lists": json.dumps([{**record, "label": [record["label"]]} for record in RECORDS]),
    "json lists": json.dumps([list(RECORDS[0]), *ROWS]),
    "gzip of json": gzip.compress(json.dumps(RECORDS).encode("utf-16")),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")},
}


@pytest.mark.parametrize("form", ORDINARY)
def test_an_ordinary_file_gives_the_rows_of_a_clean_one(form, write, xnli):
    assert rows(write(ORDINARY[form]), xnli) == ROWS


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "El niño comió “mañana” aquí."),
        ("cp1252", "It costs €5."),
        ("cp1250", "Příliš žluťoučký kůň běžel."),
        ("cp1250", "Zażółć gęślą jaźń, proszę."),
        ("cp1254", "Çocuk dışarıda yağmuru görüyor."),
        ("mac_roman", "Die Tür ist grün und schön."),
        ("mac_roman", "It’s a café."),
        ("cp1251", "Сегодня на улице идёт сильный дождь и очень холодно."),
        ("cp1253", "Σήμερα βρέχει πολύ και κάνει κρύο στην πόλη."),
        ("gbk", "今天外面下着大雨，我们没有出去工作。"),
        ("cp932", "今日は外で雨が降っているので、とても寒いです。"),
    ],
)
def test_a_legacy_encoding_is_found_and_shown(encoding, text, write, xnli, caplog):
    assert rows(write(f"{TSV}{text}\t{text}\t0\n".encode(encoding)), xnli) == [[text, text, 0]]
    assert "not UTF-8, so read as" in caplog.text


ONE_SIGN = [
    *("Add ½ a cup of milk.", "He is naïve about it.", "It costs £5.", "The ticket is 5€ today.", "It is 20° outside."),
    *("The dogs’ owner left.", "We met at the café.", "It rained – again.", "Wait for it…", "They sell Acme® tools."),
    *("Émile is at home.", "Take 5 µg a day.", "Die Tür ist offen."),
]


@pytest.mark.parametrize("plain_rows", [0, 2000])
def test_one_sign_of_cp1252_is_enough(plain_rows, write, xnli):
    plain = "A man is playing the guitar.\tSomeone makes music.\t0\n" * plain_rows
    contents = (f"{TSV}{plain}{text}\tThat is true.\t0\n".encode("cp1252") for text in ONE_SIGN)
    assert [rows(write(content), xnli)[-1][0] for content in contents] == ONE_SIGN


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_be_the_last_byte_or_follow_a_formats_signature(encoding, write, xnli):
    content = "label\tpremise\thypothesis\n0\tWe met.\tIt was at the café"
    assert rows(write(content.encode(encoding)), xnli) == [["We met.", "It was at the café", 0]]
    assert rows(write(f"{TSV}ID3 tags say café.\tb\t0\n".encode(encoding)), xnli)[0][0] == "ID3 tags say café."


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")))
@example("GIF89a is a format.")
@example("\x1b[1mbold\x1b[0m \x01\x02, and one \0")
@example("<meta charset=koi8-r> Ã©")
@example("€" * 50_000)
def test_valid_utf8_is_always_read_as_utf8(text):
    blob = text_files.Blob("text", lambda: io.BytesIO(text.encode()))
    assert "".join(text_files.open_text(blob).lines()) == text


def test_a_named_encoding_outranks_the_guess_but_not_a_mark(write, xnli):
    text = f"{TSV}Déjà\tvu\t0\n"
    assert rows(write(text.encode("cp1252")), xnli, encoding="windows-1251") == [["Dйjа", "vu", 0]]
    assert rows(write(text.encode("utf-16")), xnli, encoding="windows-1251") == [["Déjà", "vu", 0]]


def test_the_encoding_may_first_show_late(write, xnli):
    text = "Сегодня на улице идёт сильный дождь."
    content = TSV + f"{'It rains. ' * 100}\tIt is wet.\t0\n" * 400 + f"{text}\t{text}\t1\n"
    assert rows(write(content.encode("cp1251")), xnli)[-1] == [text, text, 1]


def test_text_that_names_an_encoding_is_only_text(write, xnli):
    texts = ["<meta charset=koi8-r> déjà", "+AGE- ~{<:Ky2;S{#,NpJ)l6HK!#~}"]
    assert [rows(write(f"{TSV}{text}\tb\t0\n"), xnli)[0][0] for text in texts] == texts


@pytest.mark.parametrize(
    ("lines", "premises"),
    [
        (['"He said no', "Plain", 'She said "no"'], None),
        (['"He said no', "Plain", 'He is 6 feet 2"'], None),
        (['"Hello"', "Plain"], None),
        (['"She said ""no"""', "Plain"], ['She said "no"', "Plain"]),
        (['"She said ""no"""', '"He said no'], ['She said "no"', '"He said no']),
        (['"Two\nlines"', '"A\ttab"'], ["Two\nlines", "A\ttab"]),
    ],
)
def test_quotes_in_a_tsv(lines, premises, write, xnli):
    path = write(TSV + "".join(f"{line}\tHe refused\t1\n" for line in lines))
    assert rows(path, xnli) == [[premise, "He refused", 1] for premise in premises or lines]


def test_a_quote_never_swallows_cells_or_rows(write, xnli):
    assert rows(write(TSV + '"No\tnever"\t1\n'), xnli) == [['"No', 'never"', 1]]
    ragged = "Title\tMay\n" + TSV + '"No\tb\t1\nshort\trow\n6 feet 2"\tb\t1\n'
    assert [row[0] for row in rows(write(ragged), xnli)] == ['"No', '6 feet 2"']
    with pytest.raises(InputError, match=r"line 2: a quote opens.*quoting='csv'"):
        rows(write(CSV + '"No,b,1\n6 feet 2",b,1\n'), xnli)


def test_commas_in_a_cell_of_two_lines_are_no_sign_of_rows(write, xnli):
    assert rows(write(CSV + '"Rain, wind, snow.\nThen sun.",b,1\n'), xnli) == [["Rain, wind, snow.\nThen sun.", "b", 1]]


def test_quoting_can_be_set(write, xnli):
    path = write(TSV + '"Hello"\t"a ""b"""\t1\n')
    assert rows(path, xnli, quoting="csv") == [["Hello", 'a "b"', 1]]
    assert rows(path, xnli, quoting="none") == [['"Hello"', '"a ""b"""', 1]]


def test_text_is_never_retyped(write, xnli):
    texts = ["NA", "null", "None", "nan", "007", "1.10", "1e5", "2024-01-02", "TRUE", " spaced ", "#1", "a\u2028b"]
    assert [row[0] for row in rows(write(CSV + "".join(f"{text},x,0\n" for text in texts)), xnli)] == texts
    assert rows(write('{"premise": 1.10, "hypothesis": 2.0, "label": 1.0}'), xnli) == [["1.10", "2.0", 1]]


def test_a_json_key_may_first_come_late(write, xnli):
    records = [RECORDS[0]] * 3000 + [{**RECORDS[1], "lang": "FR"}]
    assert read_pairs(write(json.dumps(records)), xnli)["language"].tolist() == ["en"] * 3000 + ["fr"]


def test_broken_json_is_not_reported_as_broken_csv(write, xnli):
    with pytest.raises(InputError, match="line 1: not valid JSON"):
        rows(write(f"```json\n{json.dumps(RECORDS)}\n```", "pairs.json"), xnli)


REFUSED = {
    "": "is empty",
    CSV: "no usable pair",
    CSV + "a,b,0\nIt rains, again,b,0\n": "line 3: 4 cells, where 3",
    CSV + '"a, b",c,0\n"open,b,0\nc,d,1\n': "line 3: a cell starts with a quote",
    "question,reply,verdict\nIs it raining today?,It is very wet.,0\n": "`premise_column`",
    "1\tIt rains today.\tIt is wet.\n2\tIt is sunny.\tIt is dry.\n": "no header",
    "premise,Premise,hypothesis,label\na,b,c,0\n": "could each be the premise",
    "premise,hypothesis\na,b\n": "no label column",
    "just one sentence\nand another\n": "one column",
    '{"premise": "a", "hypothesis": "b", "label": 0}\n{"premise": "a", "hyp': "line 2: not valid JSON",
    '[{"premise": "a", "hypothesis": "b", "label": 0},\n': "line 1: not valid JSON",
    '[{"premise": "a", "hypothesis": "b", "label": 0}]\n[]': "a list holds another",
    json.dumps({"train": RECORDS, "test": RECORDS}): "several lists of pairs: train, test",
    '{"premise": "a", "hypothesis": "b", "label": ["neutral", "entailment"]}': "'label' holds a list",
    "document,context,answer,label\nq,c,a,0\n": "'document' .* and 'context' .* could each be the premise",
    "text,label\nIt rains again today.,0\n": "one column of text, 'text'. pct-tf classifies pairs",
    '{"review": "It rains.", "label": 0}': "one column of text, 'review'",
    "It rains all day.<sep>It is wet.\te\nIt rains all day.<sep>It is dry.\tc\n" * 2: "column 2 holds labels.*split it",
    (CSV + "We met in 東京.,b,0\n").encode("cp932"): "too little text to tell its encoding",
    b"\xff\xff\xff\xff and no more": "cut Arrow",
    'Exported in May\n{"premise": "a", "hypothesis": "b"}\n': "line 1: not valid JSON",
    '{"premise": {"en": "a"}, "hypothesis": "b", "label": 0}': "holds a dict",
    '{"premise": "\\ud83d", "hypothesis": "b", "label": 0}': "not valid Unicode",
    '{"premise": "a", "premise": "c", "hypothesis": "b", "label": 0}': "'premise' twice",
    CLEAN.encode() + "Déjà\tvu\tneutral\n".encode("cp1252"): "line 4: not valid utf-8",
    gzip.compress(CLEAN.encode(), mtime=0)[:-9]: "cut gzip",
    b"\x80\x04\x95 anything": "pickle",
    b"PAR1\x15 and no more": "cut Parquet",
    b"PK\x03\x04 and no more": "cut workbook",
    b"\xd0\xcf\x11\xe0": r"\.xls",
    b"\x89PNG" + bytes(100): "not text",
}


@pytest.mark.parametrize(("content", "cause"), REFUSED.items(), ids=REFUSED.values())
def test_a_refusal_names_the_file_and_the_cause(content, cause, write, xnli):
    with pytest.raises(InputError, match=rf"pairs\.csv.*{cause}"):
        rows(write(content), xnli)


def test_a_corpus_for_word_vectors_may_be_one_long_line(write, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_LINE_CHARACTERS", 100)
    assert list(skipgram._sentences(write("a dog " * 100))) == [["a", "dog"] * 100]


@pytest.mark.parametrize(
    ("limit", "content"),
    [
        ("MAX_CELL_CHARACTERS", CSV + "a" * 101 + ",b,0\n"),
        ("MAX_LINE_CHARACTERS", CSV + "a" * 101 + ",b,0\n"),
        ("MAX_JSON_BYTES", json.dumps(RECORDS)),
        ("MAX_UNPACKED_BYTES", gzip.compress(CLEAN.encode())),
    ],
    ids=["cell", "line", "json", "gzip"],
)
def test_limits(limit, content, write, xnli, monkeypatch):
    monkeypatch.setattr(options if hasattr(options, limit) else text_files, limit, 100)
    with pytest.raises(InputError, match="limit of 100"):
        rows(write(content), xnli)
