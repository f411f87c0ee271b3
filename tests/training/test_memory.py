from types import SimpleNamespace

import pytest

import pct_tf
from pct_tf.training import memory
from tests import tiny


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        (
            "0::/jobs/ours",
            {"jobs/memory.max": 900, "jobs/memory.stat": "anon 200\nfile 600", "jobs/ours/memory.max": "max"},
        ),
        ("5:cpu:/\n4:memory:/docker/1", {"memory/memory.limit_in_bytes": 900, "memory/memory.stat": "total_rss 200"}),
    ],
)
def test_a_containers_limit_counts(write, tmp_path, groups, files):
    assert memory.free_memory(tmp_path) > 10**6
    write(groups, "proc/self/cgroup")
    for name, content in files.items():
        write(str(content), f"sys/fs/cgroup/{name}")
    assert memory.free_memory(tmp_path) == 700


def test_a_run_that_fits_only_without_waste_is_refused(monkeypatch):
    step = memory.StepMemory(gradient=1e12, optimizer=2e12, pair=0)
    monkeypatch.setattr(memory, "free_memory", lambda: 3.3e12)
    with pytest.raises(pct_tf.InputError, match="GB are there"):
        memory.plan_memory(step, 8, None)
    assert memory.plan_memory(step, 8, 2).accumulation == 2
    monkeypatch.setattr(memory, "free_memory", lambda: 3.6e12)
    assert memory.plan_memory(step, 8, None).accumulation == 1


def test_less_memory_gives_more_parts_and_the_same_weights(tiny_model, tmp_path, monkeypatch, caplog):
    def train(name):
        options = {"model": tiny_model, "preset": "paper-fullshot", "learning_rate": 0.01}
        return pct_tf.train("xnli", train=tiny.labelled(tiny.make_pairs(24)), out=tmp_path / name, **options)

    roomy = train("roomy")
    assert "parts" not in caplog.text
    monkeypatch.setattr(memory, "_RETURNING", 1)
    monkeypatch.setattr(memory, "free_memory", lambda: 3 * 10**6)
    tight = train("tight")
    parts = tight._trained.folder.record().execution["accumulation"]
    assert parts > 1 and f"computed in {parts} micro-batches" in caplog.text
    rows = tiny.make_pairs(6)
    assert (tight.predict(rows)["probability_neutral"] - roomy.predict(rows)["probability_neutral"]).abs().max() < 1e-4

    monkeypatch.setattr(memory, "free_memory", lambda: 1000)
    with pytest.raises(pct_tf.InputError, match="GB are there"):
        train("refused")
    assert not (tmp_path / "refused/run.json").exists()


def test_a_soft_limit_and_shared_memory_count(write, tmp_path):
    write("0::/job\n", "proc/self/cgroup")
    for name, content in {"max": "max", "high": "1000", "stat": "anon 100\nshmem 250\nfile 600\n"}.items():
        write(content, f"sys/fs/cgroup/job/memory.{name}")
    assert memory.free_memory(tmp_path) == 650


def test_on_macos_all_but_wired_memory_can_be_had(monkeypatch, tmp_path):
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: SimpleNamespace(total=64e9, available=3e9, wired=4e9))
    assert 45e9 < memory.free_memory(tmp_path) < 60e9
