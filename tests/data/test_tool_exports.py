"""Files as labelling tools, retrieval tools, spreadsheets and the datasets library save them."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pct_tf.cli.main import main
from pct_tf.data.options import ReadOptions
from pct_tf.data.reader import read_pairs, read_with_task, stream_pairs
from pct_tf.errors import InputError


def pairs(**columns):
    count = len(next(iter(columns.values())))
    return pd.DataFrame({"premise": [f"Premise {n}." for n in range(count)], "hypothesis": "It rains.", **columns})


def names(source, **options):
    table, task = read_with_task(source, None, ReadOptions(**options))
    return [task.labels[index] for index in table["label"]]


def test_rejected_and_skipped_labels_do_not_count_but_their_rows_are_predicted(xnli, caplog):
    table = pairs(label=[0, 1, 2, 2], answer=["accept", "reject", "ignore", "accept"])
    assert read_pairs(table, xnli)["label"].tolist() == [0, 2]
    assert "left out 2 rows (rows 2, 3): 'answer' says that the label was rejected" in caplog.text
    assert next(stream_pairs(table, xnli)).problems == [None] * 4


def test_annotators_vote_and_a_tie_has_no_label(caplog):
    table = pairs(label=[*"abb", *"ab", *"aa", "b"], premise=[*"111", *"22", *"33", "4"])
    assert names(table) == table["label"].tolist()
    assert "the rows of 2 repeated pairs disagree on the label, and all are kept" in caplog.text
    voted, _ = read_with_task(table.assign(annotator=range(8)))
    assert voted[["premise", "label"]].to_numpy().tolist() == [["1", 1], ["3", 0], ["4", 1]]


def test_label_studios_full_export(write):
    def task(*choices, cancelled=()):
        votes = [(choice, False) for choice in choices] + [(choice, True) for choice in cancelled]
        annotations = [{"was_cancelled": no, "result": [{"value": {"choices": [x]}}]} for x, no in votes]
        return {"id": 1, "annotations": annotations, "data": {"premise": str(votes), "hypothesis": "It rains."}}

    path = write(json.dumps([task("a", "b", "b"), task("a", cancelled="bb"), task("a", "b"), task()]))
    assert names(path) == names(path, premise_column="data.premise", hypothesis_column="hypothesis") == ["b", "a"]


@pytest.mark.parametrize("passages", [["One.", "Two."], [{"id": 4, "text": "One."}, {"page_content": "Two."}]])
def test_a_list_of_passages_is_one_premise(passages, xnli):
    [chunk] = stream_pairs([{"user_input": "Why?", "retrieved_contexts": passages, "response": "So."}], xnli)
    assert chunk.pairs[["premise", "hypothesis"]].to_numpy().tolist() == [["One.\nTwo.", "So."]]


def test_one_flag_settles_a_retrieval_files_two_readings(write, xnli):
    path = write("question,context,answer,label\nq,c,a,0\n")
    for column, premise in (("context", "c"), ("question", "q")):
        assert read_pairs(path, xnli, ReadOptions(premise_column=column)).iloc[0, :2].tolist() == [premise, "a"]


def test_a_spreadsheets_error_values_are_empty_cells():
    table = pairs(label=["a", "a", "#N/A", "b", "b"], hypothesis=["x", "#VALUE!", "x", "#¡REF!", "#WOW!"])
    assert names(table) == ["a", "b"]


def test_spellings_of_one_label_are_one_label():
    written = ["confirmé", "confirme\u0301", "not related", "Not_Related", "not-related", "1-2", "12"]
    assert names(pairs(label=written)) == ["confirmé"] * 2 + ["not related"] * 3 + ["1-2", "12"]


def test_minus_one_is_a_class_on_a_scale_and_else_no_label(xnli, pawsx, tmp_path, capsys):
    assert names(pairs(label=[1, -1, 0])) == ["1", "-1", "0"]
    assert names(pairs(label=[1] * 20 + [-1]))[-1] == "-1"
    assert "-1" not in names(pairs(label=[0, 1] * 10 + [-1])) + names(pairs(label=[0, 1, 2, -1]))
    assert read_pairs(pairs(label=[1, -1, 0]), pawsx)["label"].tolist() == [1, 0]
    with pytest.raises(InputError, match="the label -1 is out of range"):
        read_pairs(pairs(label=[1, -1, 0]), xnli)
    pairs(label=[1, -1, 0]).to_csv(path := tmp_path / "pairs.csv", index=False)
    meaning = "-1=contradiction,0=neutral,1=entailment"
    assert main(["data", "check", str(path), "--task", "xnli", "--label-map", meaning, "--rows"]) == 0
    assert json.loads(capsys.readouterr().out.splitlines()[1])["label"] == "contradiction"


def test_a_saved_dataset_and_its_arrow_files(xnli, tmp_path):
    features = {"label": {"names": ["contradiction", "neutral", "entailment"]}}
    table = pa.Table.from_pandas(pairs(label=[0, 2]))
    table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    (folder := tmp_path / "train").mkdir()
    for name, new in (("a.arrow", pa.ipc.new_stream), ("b.arrow", pa.ipc.new_file)):
        with new(folder / name, table.schema) as writer:
            writer.write(table)
        assert read_pairs(folder / name, xnli)["label"].tolist() == [2, 0]
    (folder / "state.json").write_text(json.dumps({"_data_files": [{"filename": f"{x}.arrow"} for x in "ab"]}))
    assert read_pairs(folder, xnli)["label"].tolist() == [2, 0, 2, 0]
    (tmp_path / "dataset_dict.json").write_text("{}")
    with pytest.raises(InputError, match=r"splits. Name one: .*train"):
        read_pairs(tmp_path, xnli)


def test_predictions_never_replace_the_input_workbook(trained_run, tmp_path, capsys):
    pairs(label=[0]).to_excel(path := tmp_path / "pairs.xlsx", index=False)
    before = path.read_bytes()
    assert main(["predict", str(trained_run.path), str(path), "--out", str(path), "--overwrite"]) == 2
    assert "would lose its other sheets" in capsys.readouterr().err and path.read_bytes() == before


def test_a_dot_in_a_flat_files_column_names_means_nothing(write, xnli):
    path = write("premise,hypothesis,label,user.lang,user.id\na,b,0,fr,7\n")
    assert read_pairs(path, xnli)[["language", "pair_id"]].to_numpy().tolist() == [["en", ""]]
    by_number = ReadOptions(premise_column="1", hypothesis_column="2")
    assert read_pairs(write("text,text.1,label\na,b,0\n"), xnli, by_number)["premise"].tolist() == ["a"]


@pytest.mark.parametrize("saved", [repr, json.dumps, lambda items: str(np.array(items))])
def test_a_list_that_was_saved_in_a_cell_is_read_as_that_list(saved, write, xnli):
    passages = ["Ferries\nDogs travel free", 'The captain\'s "north" quay.']
    rows = [{"contexts": each, "response": "Dogs travel free."} for each in (passages, [])]
    path = write(pd.DataFrame([row | {"contexts": saved(row["contexts"])} for row in rows]).to_csv(index=False))
    ours, expected = (next(stream_pairs(source, xnli)) for source in (path, rows))
    assert ours.pairs.equals(expected.pairs) and ours.problems == [None, "the premise is empty"]
    for text in ("[1] A footnote.", "[1, 2]", "['unclosed]"):
        assert read_pairs([{"context": text, "claim": "c"}], xnli, labelled=False)["premise"][0] == text


@pytest.mark.parametrize(
    ("row", "options", "expected"),
    [
        ({"knowledge": "K", "question": "Q", "answer": "A"}, {}, "KAQ"),
        ({"passage": "P", "question": "Q", "answer": "A"}, {}, "PAQ"),
        ({"passage": "P", "question": "Q", "answer": True}, {}, "PQ"),
        ({"question": "Q", "answer": "A", "title": "T"}, {}, "QA"),
        ({"input": "Q", "actual_output": "A", "retrieval_context": ["R"], "context": None}, {}, "RAQ"),
        ({"claim": "C", "proof": "P"}, {"premise_column": "proof"}, "PC"),
        ({"summary": "S", "document": "D"}, {"hypothesis_column": "summary"}, "DS"),
        ({"claim": "C", "evidences": [{"article": "T", "evidence": "E"}]}, {}, "EC"),
    ],
)
def test_the_source_the_answer_and_the_question_are_told_apart(row, options, expected, xnli):
    pairs = read_pairs([row], xnli, ReadOptions(**options), labelled=False)
    assert "".join(pairs.filter(["premise", "hypothesis", "question"]).iloc[0]) == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            '{"background": "It was built in 1820 by the weir.", "question": "When?", "answer": "1820"}',
            "'background' could",
        ),
        ('{"claim": "C", "evidence": [{"title": "T", "quote": "E"}]}', "keys 'title', 'quote'. Keep its text under"),
        ("It rains. [SEP] It is wet.,1\nIt snows. [SEP] It is hot.,0\n", "joins both texts"),
    ],
)
def test_a_file_with_no_sure_reading_is_refused_with_its_cause(content, cause, write, xnli):
    with pytest.raises(InputError, match=cause):
        read_pairs(write(content), xnli, labelled=False)


def test_choices_two_labels_and_repeated_votes(caplog):
    assert names(pairs(accept=[["a"], ["b"], ["b"]], answer=["accept", "ignore", "accept"])) == ["a", "b"]
    assert names(pairs(label=["a", "a#b", "b", "C#"])) == ["a", "b", "C#"]
    assert "(row 2): it has two labels, 'a#b'" in caplog.text
    votes = pairs(label=[*"aab", *"ab", "a"], premise=[*"111", *"22", "3"], annotator=[*"xxy", *"xx", "x"])
    assert names(votes) == ["b", "a"] and "votes are tied" in caplog.text


def test_label_studio_with_two_questions_and_argillas_nested_responses():
    def task(number, **choices):
        result = [{"from_name": name, "value": {"choices": [choice]}} for name, choice in choices.items()]
        return {"data": {"premise": str(number), "hypothesis": "h"}, "annotations": [{"result": result}]}

    assert names([task(1, label="a", sure="high"), task(2, label="b"), task(3, sure="low")]) == ["a", "b"]
    tasks = [task(1, verdict="a", sure="high"), task(2, verdict="b")]
    with pytest.raises(InputError, match=r"'annotations\.verdict', 'annotations\.sure'"):
        names(tasks)
    assert names(tasks, label_column="verdict") == ["a", "b"]
    records = [
        {
            "fields": {"premise": votes, "hypothesis": "h"},
            "responses": {"label": [{"value": x, "user_id": n} for n, x in enumerate(votes)]},
        }
        for votes in ("aab", "b", "ab")
    ]
    assert names(records) == ["a", "b"]
