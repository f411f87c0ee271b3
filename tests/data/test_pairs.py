"""Columns, labels, languages and unusable rows, whatever the format."""

import datetime
import io
import json
from dataclasses import replace
from types import SimpleNamespace

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pct_tf.data import options
from pct_tf.data.labels import merge_labels
from pct_tf.data.options import ReadOptions
from pct_tf.data.reader import file_labels, read_pairs, stream_pairs
from pct_tf.errors import InputError


def labelled(*labels):
    return [{"premise": f"p{row}", "hypothesis": f"h{row}", "label": label} for row, label in enumerate(labels)]


@pytest.mark.parametrize("header", ["sentence1,sentence2,gold_label,lang", "premise,hypo,gold,Language"])
def test_the_table(header, write, xnli):
    table = read_pairs(write(f"{header},pairID\na,b,contradictory,zh-CN, 7\nc,d,Neutral,,8\n"), xnli)
    assert table.pop("no_language").tolist() == [False, True]
    assert table.to_dict("split") == {
        "index": [0, 1],
        "columns": ["premise", "hypothesis", "label", "language", "premise_language", "pair_id"],
        "data": [["a", "b", 2, "zh", "zh", "7"], ["c", "d", 1, "en", "en", "8"]],
    }
    assert table["label"].dtype == "int64"


@pytest.mark.parametrize("names", [("claim", "Evidence ", "verdict"), ("3", "2", "1")])
def test_flags_name_other_columns(names, write, xnli):
    path = write("verdict,evidence,claim\nneutral,The sky is grey.,It will rain soon.\n")
    assert read_pairs(path, xnli, ReadOptions(*names)).iloc[:, :3].to_numpy().tolist() == [
        ["It will rain soon.", "The sky is grey.", 1]
    ]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Quality,#1 ID,#2 ID,#1 String,#2 String", "1,7,8,first,second"),
        ("pair_ID,sentence_A,sentence_B,relatedness_score,entailment_judgment", "7,first,second,3.5,NEUTRAL"),
        ("index,question,sentence,label", "7,first,second,1"),
        ("question,passage,idx,label", "second,first,7,1"),
        ("id,qid1,qid2,question1,question2,is_duplicate", "7,8,9,first,second,1"),
        ("uid,context,hypothesis,label", "7,first,second,1"),
        ("claim,evidence,label", "second,first,1"),
        ("question,sentence,premise,hypothesis,label", "other,other,first,second,1"),
    ],
)
def test_well_known_layouts(header, row, write, xnli):
    assert read_pairs(write(f"{header}\n{row}\n"), xnli).iloc[:, :3].to_numpy().tolist() == [["first", "second", 1]]


def test_the_gold_label_of_glue_is_the_last_cell(write, xnli):
    header = "index\tsentence1\tsentence2\tlabel1\tlabel2\tgold_label\n"
    votes = ["neutral\tentailment", "neutral\tneutral\tcontradiction", "entailment\t" * 5 + "neutral"]
    path = write(header + "".join(f"0\ta\tb\t{own}\n" for own in votes))
    assert read_pairs(path, xnli)["label"].tolist() == [0, 2, 1]
    with pytest.raises(InputError, match="line 2: 7 cells, where 6"):
        read_pairs(write(header + "0\tIt\trains.\tIt is wet.\tneutral\tneutral\tneutral\n"), xnli)


def test_a_column_of_names_says_what_the_numbers_mean(xnli, caplog):
    def named(*entries):
        return [{"text1": "a", "text2": "b", "label": number, "label_text": name} for number, name in entries]

    records = named((1, "entailment"), (2, "Neutral"), (0, "contradiction"), (-1, "unlabeled"))
    assert read_pairs(records, xnli)["label"].tolist() == [0, 1, 2]
    assert "numbers" not in caplog.text
    assert file_labels(records)[0] == ["contradiction", "entailment", "Neutral"]
    assert read_pairs(records, xnli, ReadOptions(label_order=xnli.labels))["label"].tolist() == [1, 2, 0]
    assert read_pairs(named((1, "peut-être"), (0, "oui")), xnli)["label"].tolist() == [1, 0]
    with pytest.raises(InputError, match="item 2: 'not entailment' is no label"):
        read_pairs(named((0, "entailment"), (1, "not entailment")), xnli)
    with pytest.raises(InputError, match="item 2: the label 0 is named 'neutral' here"):
        read_pairs(named((0, "entailment"), (0, "neutral")), xnli)


def test_a_map_gives_the_tasks_label_for_each_of_the_files(xnli):
    with pytest.raises(InputError, match=r"'e' is no label.*label_map=\{'e': 'LABEL'\}"):
        read_pairs(labelled("e"), xnli)
    by_letter = ReadOptions(label_map="e=entailment, c=Contradiction")
    assert read_pairs(labelled("C", "e", "neutral"), xnli, by_letter)["label"].tolist() == [2, 0, 1]
    from_one = ReadOptions(label_map={1: "contradiction", 2: "neutral", 3: "entailment"})
    assert read_pairs(labelled(3, 1.0, "2"), xnli, from_one)["label"].tolist() == [0, 2, 1]


def test_one_label_may_stand_for_several(xnli):
    two_way = ReadOptions(label_map={"not_entailment": ["neutral", "contradiction"]})
    merged, positions = merge_labels(xnli, two_way)
    assert (merged.labels, positions) == (("entailment", "not_entailment"), [0, 1, 1])
    records = labelled("Not entailment", "entailment", "contradictory")
    assert read_pairs(records, merged, two_way)["label"].tolist() == [1, 0, 1]
    with pytest.raises(InputError, match="cannot be trained on"):
        read_pairs(records, xnli, two_way)
    numbers = ReadOptions(label_map="1=entailment,0=neutral+contradiction")
    merged, _ = merge_labels(xnli, numbers)
    assert merged.labels == ("entailment", "neutral+contradiction")
    assert read_pairs(labelled(0, 1), merged, numbers)["label"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("label_map", "cause"),
    [
        ("e", "expected each of the file's labels once"),
        ("e=entailment,e=neutral", "expected each of the file's labels once"),
        ("e=entails", "Did you mean 'entailment'"),
        ("a=entailment+neutral,b=neutral", "share only some"),
        ("a=entailment+neutral+contradiction", "nothing to tell apart"),
    ],
)
def test_a_wrong_map_is_refused(label_map, cause, xnli):
    with pytest.raises(InputError, match=cause):
        merge_labels(xnli, ReadOptions(label_map=label_map))


def test_a_flag_that_names_no_column_is_refused(xnli):
    with pytest.raises(InputError, match="no column 'tongue'"):
        read_pairs(labelled(0), xnli, ReadOptions(language_column="tongue"))


def test_numbers_follow_the_task_or_the_flag(xnli, caplog):
    assert read_pairs(labelled(0, "1", 2.0, "1.0E+00"), xnli)["label"].tolist() == [0, 1, 2, 1]
    assert "0 entailment, 1 neutral, 2 contradiction" in caplog.text
    order = ReadOptions(label_order=("contradiction", "entailment", "neutral"))
    assert read_pairs(labelled(0, 1, 2), xnli, order)["label"].tolist() == [2, 0, 1]
    with pytest.raises(InputError, match="must name each"):
        read_pairs(labelled(0), xnli, ReadOptions(label_order=("neutral", "neutral", "entailment")))


def test_a_task_may_name_its_labels_with_numbers(xnli):
    task = replace(xnli, labels=("1", "-1", "0"), label_aliases={})
    assert read_pairs(labelled(-1, 0, 1), task)["label"].tolist() == [1, 2, 0]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ((1, 2, 3), "item 3: the label 3 is out of range"),
        (("neutral", "entails"), "item 2: 'entails' is no label"),
        (("neutral", 0), "one kind"),
        ((0.5,), "no label of"),
        ((True,), "no label of"),
    ],
)
def test_doubtful_labels_are_refused(labels, cause, xnli):
    with pytest.raises(InputError, match=cause):
        read_pairs(labelled(*labels), xnli)


def test_rows_with_no_label_are_counted(xnli, caplog):
    records = labelled("-", "neutral", -1, None)
    assert read_pairs(records, xnli)["premise"].tolist() == ["p1"]
    assert "left out 3 rows (items 1, 3, 4): there is no label" in caplog.text
    assert read_pairs([*records, *labelled("junk")], xnli, labelled=False)["label"].tolist() == [-1] * 5


def test_placeholders_stay_unless_dropped(write, pawsx, caplog):
    path = write("text_a,text_b,label\nNS,NS,0\na,b,1\n")
    assert len(read_pairs(path, pawsx)) == 2
    assert "kept 1 row with the placeholder NS" in caplog.text
    assert read_pairs(path, pawsx, ReadOptions(drop_placeholders=True))["premise"].tolist() == ["a"]


def test_an_empty_sentence_is_left_out_but_keeps_its_place_in_a_stream(write, xnli, caplog):
    path = write("id,premise,hypothesis,label,,id\n007, ,b,0,x,1\n008,c,d,1,y,2\n009,e,,junk,z,3\n")
    settings = ReadOptions(id_column="1")
    assert read_pairs(path, xnli, settings)["premise"].tolist() == ["c"]
    assert "1 row (line 2): the premise is empty" in caplog.text
    first, second = stream_pairs(path, xnli, settings, chunk_rows=2)
    assert first.problems + second.problems == ["the premise is empty", None, "the hypothesis is empty"]
    assert second.original.to_dict("records") == [
        {"id": "009", "premise": "e", "hypothesis": "", "label": "junk", "column_5": "z", "id_6": "3"}
    ]
    assert first.pairs["label"].tolist() == [-1, -1]


def test_standard_input(xnli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("Il pleut.\tC'est mouillé.\n".encode())))
    (chunk,) = stream_pairs("-", xnli, ReadOptions(language="FR"))
    assert chunk.pairs[["hypothesis", "language"]].to_numpy().tolist() == [["C'est mouillé.", "fr"]]


def test_languages(write, xnli):
    path = write("premise,hypothesis,label,premise_language,language\na,b,0,EN, pt_BR \nc,d,0,,no\ne,f,0,de,\n")
    table = read_pairs(path, xnli, ReadOptions(language="it"))
    assert table[["premise_language", "language"]].to_numpy().tolist() == [["en", "pt"], ["no", "no"], ["de", "it"]]
    wrong = write("premise,hypothesis,label,language\na,b,0,fiction\n")
    with pytest.raises(InputError, match="line 2: 'fiction' is no language"):
        read_pairs(wrong, xnli)


def test_each_spelling_of_a_language_gives_one_code(xnli):
    spellings = {
        "fr": ["fr", "fra", "fre", "fra_Latn", " French", "Canadian French"],
        "zh": ["zho_Hans", "cmn", "Chinese (Simplified)"],
        "ar": ["arb_Arab"],
        "sw": ["swh_Latn", "Swahili"],
        "tl": ["tl", "tgl", "Filipino", "Tagalog"],
        "ga": ["ga", "Irish"],
        "sh": ["sh", "hbs"],
        "tw": ["tw", "twi"],
        "yue": ["yue", "Cantonese"],
        "en": ["nan", "NaN", float("nan")],
    }
    for code, values in spellings.items():
        records = [{"premise": "a", "hypothesis": "b", "label": 0, "language": value} for value in values]
        assert read_pairs(records, xnli)["language"].tolist() == [code] * len(values)


def test_labels_of_a_file_with_no_task(write):
    path = write("premise,hypothesis,label,lang\na,b,Same,it\nc,d,other ,DE\ne,f,SAME,de\ng,h,-,de\n")
    assert file_labels(path) == (["Same", "other"], ["de", "it"])
    assert file_labels(labelled(10, 2.0, 1)) == (["1", "2", "10"], [])


def test_a_dataframe_with_missing_values_and_its_own_index(xnli):
    frame = pd.DataFrame(labelled(2, None, 0), index=[9, 9, 4])
    assert read_pairs(frame, xnli)["label"].to_dict() == {0: 2, 1: 0}


def test_class_names_of_a_dataset_outrank_the_order_of_the_task(xnli, tmp_path):
    names = ["contradiction", "neutral", "entailment"]

    class Dataset(list):
        column_names = ("premise", "hypothesis", "label")

    dataset = Dataset(labelled(0, 2, -1))
    dataset.features = {"label": SimpleNamespace(names=names), "premise": object()}
    assert read_pairs(dataset, xnli)["label"].tolist() == [2, 0]
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": {"names": names}}}})}
    pq.write_table(pa.Table.from_pylist(dataset, metadata=metadata), tmp_path / "a.parquet")
    assert read_pairs(tmp_path / "a.parquet", xnli)["label"].tolist() == [2, 0]
    with pytest.raises(InputError, match="splits train"):
        read_pairs({"train": dataset}, xnli)


def test_workbooks(xnli, tmp_path, monkeypatch):
    book, path = openpyxl.Workbook(), tmp_path / "pairs.xlsx"
    book.active.append(["Read me first", "please"])
    sheet = book.create_sheet("Pairs")
    for row in [["Title"], [], [None, "Premise", "Hypothesis", "Label"], [None, 1984, "=1+1", 2.0], []]:
        sheet.append(row)
    sheet.append([None, datetime.date(2024, 1, 2), "a_x000D_\nb", 0])
    book.save(path)
    expected = [["1984", "=1+1", 2], ["2024-01-02", "a\r\nb", 0]]
    assert read_pairs(path, xnli).iloc[:, :3].to_numpy().tolist() == expected
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(InputError, match=r"Pairs, Pairs Copy.*`sheet`"):
        read_pairs(path, xnli)
    assert len(read_pairs(path, xnli, ReadOptions(sheet="pairs"))) == 2
    monkeypatch.setattr(options, "MAX_WORKBOOK_BYTES", 100)
    with pytest.raises(InputError, match="limit of 100"):
        read_pairs(path, xnli)


def test_an_error_cell_is_an_empty_sentence(xnli, tmp_path, caplog):
    book, path = openpyxl.Workbook(), tmp_path / "pairs.xlsx"
    for row in [["premise", "hypothesis", "label"], ["#N/A", "#REF!", "#N/A"], ["a", "#REF!", 0], ["#1", "b", 1]]:
        book.active.append(row)
    book.save(path)
    assert read_pairs(path, xnli)["premise"].tolist() == ["#1"]
    assert "(row 2): the premise is empty" in caplog.text and "(row 3): the hypothesis is empty" in caplog.text
    assert next(stream_pairs(path, xnli)).original["hypothesis"].tolist() == ["#REF!", "#REF!", "b"]


@pytest.mark.parametrize("setting", [{"separator": "::"}, {"encoding": "klingon"}, {"quoting": "yes"}])
def test_wrong_options_are_refused_at_once(setting):
    with pytest.raises(InputError, match=next(iter(setting.values()))):
        ReadOptions(**setting)
