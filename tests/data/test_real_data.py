from dataclasses import replace

import pyarrow.parquet as pq
import pytest

from pct_tf.data.benchmarks import load_corpus, load_split
from pct_tf.data.reader import read_pairs, stream_pairs
from pct_tf.data.scenarios import load_scenario

pytestmark = pytest.mark.real


def test_every_pair_file_reads_with_its_full_row_count(real_data, xnli, pawsx):
    paths = [path for kind in ("parquet", "jsonl", "tsv") for path in real_data.rglob(f"*.{kind}")]
    assert paths
    for path in paths:
        if path.suffix == ".parquet":
            expected = pq.read_metadata(path).num_rows
        else:
            expected = len(path.read_bytes().splitlines()) - (path.suffix == ".tsv")
        task = pawsx if "paws-x" in path.parts else xnli
        if path.is_relative_to(real_data / "tasks"):
            labels = set(pq.read_table(path, columns=["label"])["label"].to_pylist())
            task = replace(xnli, labels=tuple(sorted(labels)), label_aliases={})
        chunks = list(stream_pairs(path, task))
        assert sum(len(chunk.pairs) for chunk in chunks) == expected, path
        # A few machine translations came out empty.
        empty = [problem for chunk in chunks for problem in chunk.problems if problem]
        assert all(problem.endswith("is empty") for problem in empty)
        assert len(read_pairs(path, task)) == expected - len(empty) >= 0.95 * expected, path


@pytest.mark.parametrize("split", ["dev", "test"])
def test_xnli_is_whole_and_its_languages_agree_on_every_label(split, real_data, xnli):
    loaded = load_split(xnli, real_data, split)
    assert loaded.rows == loaded.official_rows and len(loaded.rows) == 15
    assert (loaded.pairs.groupby("pair_id")["label"].nunique() == 1).all()


@pytest.mark.parametrize("scenario", ["transfer", "translate-test", "cross"])
def test_scenarios(scenario, real_data, xnli):
    pairs = load_scenario(xnli, real_data, "test", scenario, sample=300).pairs
    assert pairs.groupby("pair_id").size().tolist() == [15 if scenario == "transfer" else 14] * 300


def test_pawsx_written_as_a_plain_tsv_keeps_every_row(real_data, pawsx, write):
    pairs = load_split(pawsx, real_data, "test").pairs.iloc[:, :3]
    path = write("".join("\t".join(map(str, row)) + "\n" for row in pairs.to_numpy()), "pairs.tsv")
    assert len(read_pairs(path, pawsx)) == 14_000


@pytest.mark.parametrize("split", ["train", "dev", "test"])
def test_samples_of_the_official_archives(split, real_data, xnli, pawsx):
    folder = real_data / "layouts"
    for task in (xnli, pawsx):
        languages = list(task.prompt().templates)
        assert list(load_split(task, folder, split, languages).rows) == languages
    for name in ("snli", "multinli"):
        assert len(load_corpus(name, folder, split).pairs) > 0
