import io
import json
import shutil
import tarfile
import zipfile
from dataclasses import replace

import pytest

from pct_tf.data import options
from pct_tf.data.benchmarks import load_corpus, load_split
from pct_tf.errors import InputError

XNLI_TEST = (
    "language\tgold_label\tsentence1\tsentence2\tpairID\tsentence1_tokenized\n"
    'en\tneutral\t"Open\t"Shut"\t4\tx\nfr\tneutral\tOuvert\tFermé"\t4\tx\n'
)


def pack(path, members):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, text in members.items():
                archive.writestr(name, text)
        return path
    with tarfile.open(path, "w:gz") as archive:
        for name, text in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return path


def test_the_hub_layout(write_hub, xnli, tmp_path, caplog):
    for code in xnli.prompt().templates:
        write_hub(code, "validation", rows=3)
    split = load_split(xnli, tmp_path, "dev")
    assert list(split.rows.items())[:3] == [("en", 3), ("fr", 3), ("es", 3)]
    assert split.official_rows["ur"] == 2490
    assert split.pairs.iloc[4].tolist() == ["fr premise 0", "fr hypothesis 1", 2, "fr", "fr", "1"]
    assert len(caplog.messages) == 1 and "officially has 2,490 rows" in caplog.text


@pytest.mark.parametrize("unpacked", [False, True])
def test_official_archives(unpacked, xnli, pawsx, tmp_path):
    nli = "gold_label\tsentence1\tsentence2\tpairID\n-\ta\tb\t1x\nneutral\tc\td\t2n\n"
    archives = {
        "XNLI-1.0.zip": {"XNLI-1.0/xnli.test.tsv": XNLI_TEST},
        "XNLI-MT-1.0.zip": {"XNLI-MT-1.0/multinli/multinli.train.en.tsv": "premise\thypo\tlabel\na\tb\tcontradictory"},
        "x-final.tar.gz": {"./x-final/de/dev_2k.tsv": "id\tsentence1\tsentence2\tlabel\n9\tNS\tb\t1\n"},
        "snli_1.0.zip": {"snli_1.0/snli_1.0_dev.txt": nli},
        "multinli_1.0.zip": {"multinli_1.0/multinli_1.0_dev_matched.txt": nli},
    }
    for name, members in archives.items():
        path = pack(tmp_path / name, members)
        if unpacked:
            shutil.unpack_archive(path, tmp_path, **({} if path.suffix == ".zip" else {"filter": "data"}))
            path.unlink()
    assert load_split(xnli, tmp_path, "test", ["FR", "en"]).pairs.to_numpy().tolist() == [
        ["Ouvert", 'Fermé"', 1, "fr", "fr", "4"],
        ['"Open', '"Shut"', 1, "en", "en", "4"],
    ]
    assert load_split(xnli, tmp_path, "train").pairs["label"].tolist() == [2]
    assert load_split(pawsx, tmp_path, "dev", ["de"]).pairs.to_numpy().tolist() == [["NS", "b", 1, "de", "de", "9"]]
    for name in ("snli", "multinli"):
        split = load_corpus(name, tmp_path, "dev")
        assert (split.rows, split.pairs["pair_id"].tolist()) == ({"en": 2}, ["2n"])


def test_archives_are_read_in_place_and_held_to_the_limit(xnli, tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    path = pack(tmp_path / "data/XNLI-1.0.zip", {"../outside": "x", "XNLI-1.0/xnli.test.tsv": XNLI_TEST})
    assert load_split(xnli, path.parent, "test", ["en"]).rows == {"en": 1}
    assert sorted(tmp_path.rglob("*")) == [path.parent, path]
    monkeypatch.setattr(options, "MAX_UNPACKED_BYTES", 10)
    with pytest.raises(InputError, match="limit of 10 bytes"):
        load_split(xnli, path.parent, "test", ["en"])
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(InputError, match="damaged or cut"):
        load_split(xnli, path.parent, "test", ["en"])


@pytest.mark.parametrize("swapped", [True, False])
def test_the_russian_rows_come_in_the_order_of_the_others(swapped, write_hub, xnli, tmp_path):
    order = [*range(2805), 2806, 2805, *range(2807, 5010)]
    write_hub("ru", rows=5010, change=lambda frame: frame.iloc[order] if swapped else frame)
    pairs = load_split(xnli, tmp_path, "test", ["ru"]).pairs
    assert pairs["hypothesis"].tolist() == [f"ru hypothesis {row}" for row in pairs["pair_id"]]


def test_a_task_may_order_the_labels_its_own_way(write_hub, xnli, tmp_path):
    write_hub("en", rows=3)
    task = replace(xnli, labels=("contradiction", "entailment", "neutral"))
    assert load_split(task, tmp_path, "test", ["en"]).pairs["label"].tolist() == [2, 0, 1]


def test_published_shots(write, xnli, tmp_path):
    for code, name in [("en", "en/train_split,1"), ("de", "rest/train_split,de,1")]:
        records = [{"lang": code, "sentence1": name, "sentence2": "h", "gold": label} for label in xnli.labels]
        write("\n".join(map(json.dumps, records)), f"xnli-fewshot/train/{name}.jsonl")
    split = load_split(xnli, tmp_path, "train", ["en", "de"], shots=1)
    assert split.rows == split.official_rows == {"en": 3, "de": 3}
    assert split.pairs["premise"].unique().tolist() == ["en/train_split,1", "rest/train_split,de,1"]


def test_drawn_shots_keep_dev_apart_from_train(write_hub, pawsx, tmp_path):
    write_hub("en", "train", rows=20, folder="paws-x")
    train, dev = (load_split(pawsx, tmp_path, split, ["en"], shots=5, seed=3).pairs for split in ("train", "dev"))
    assert train["label"].value_counts().tolist() == dev["label"].value_counts().tolist() == [5, 5]
    assert not set(train["hypothesis"]) & set(dev["hypothesis"])


def test_mistakes(write_hub, xnli, tmp_path):
    with pytest.raises(InputError, match="no benchmark"):
        load_split(replace(xnli, benchmark=None), tmp_path, "test")
    with pytest.raises(InputError, match="language of xnli: 'it'"):
        load_split(xnli, tmp_path, "test", ["it"])
    shard = write_hub("en", "train")
    shard.rename(shard.with_name("train-00000-of-00002.parquet"))
    with pytest.raises(InputError, match="names say 2"):
        load_split(xnli, tmp_path, "train")
