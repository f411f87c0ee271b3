"""Peak memory and start-up time of the commands themselves, and XLA's memory figure for an accelerator's step."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from experiments.benchmarks.reading import make_block, write_pairs
from experiments.benchmarks.turns import CHECKOUT, run_pct
from pct_tf.data.benchmarks import load_split
from pct_tf.data.scenarios import load_scenario
from pct_tf.tasks.task_file import load_task

Figures = dict[str, float]
# For each preset, the accumulation that docs/accelerators.md advises for a device with 16 GB.
ACCUMULATION = {"paper-fullshot": 2, "paper-large": 2}


def prediction(run: Path, data_dir: Path, scratch: Path) -> Figures:
    pairs = load_scenario(load_task("xnli"), data_dir, "dev", "transfer", sample=20).pairs
    pairs[["premise", "hypothesis", "language"]].to_csv(scratch / "pairs.csv", index=False)
    return run_pct("predict", run, scratch / "pairs.csv") | {"pairs": len(pairs)}


def streaming(tiny_run: Path, scratch: Path) -> Figures:
    figures, block = {}, make_block()[:4000]
    for form in ("csv", "parquet"):
        for copies in (1, 10):
            write_pairs(scratch / f"stream.{form}", block, copies)
            answer = run_pct("predict", tiny_run, scratch / f"stream.{form}")
            figures[f"{form}_{copies * len(block)}_rows_peak_gb"] = answer["peak_gb"]
    return figures


def training(data_dir: Path, scratch: Path) -> Figures:
    runs = {
        "base_batch_128_accumulation_8": "--preset paper-fullshot --batch-size 128 --accumulation 8 --max-train 128",
        "large_batch_32": "--preset paper-large --max-train 64",
    }
    common = ["train", "--task", "xnli", "--data-dir", data_dir, "--epochs", 1, "--strategy", "cpu"]
    return {
        f"{name}_peak_gb": run_pct(*common, *flags.split(), "--out", scratch / name)["peak_gb"]
        for name, flags in runs.items()
    }


def xla(data_dir: Path, scratch: Path) -> Figures:
    """All buffers of the compiled training step, weights and optimizer included, as XLA assigns them for a CPU."""
    figures = {}
    for preset, accumulation in ACCUMULATION.items():
        dump = scratch / f"xla-{preset}"
        command = [sys.executable, "-m", "experiments.benchmarks.memory", preset, str(accumulation), str(data_dir)]
        # Scheduled to save memory, as for an accelerator, and not to keep many cores busy.
        flags = f"--xla_dump_to={dump} --xla_dump_hlo_as_text --xla_cpu_enable_concurrency_optimized_scheduler=false"
        environment = {**os.environ, "XLA_FLAGS": flags}
        shape = json.loads(
            subprocess.run(command, cwd=CHECKOUT, env=environment, check=True, stdout=subprocess.PIPE).stdout
        )
        programs = [file.read_text() for file in dump.glob("*buffer-assignment.txt")]
        totals = [sum(map(int, re.findall(r"^allocation \d+: size (\d+)", text, re.MULTILINE))) for text in programs]
        figures[f"{preset}_accumulation_{accumulation}_gb"] = max(totals) / 1e9
        figures[f"{preset}_rows_a_part"] = shape[1]
    return figures


def _compile_step(preset: str, accumulation: int, data_dir: str) -> list[int]:
    from pct_tf.training.runtime import start_tensorflow

    start_tensorflow()
    import tensorflow as tf

    from pct_tf.runs.families import prepare_classifier
    from pct_tf.tasks.presets import resolve
    from pct_tf.training.batching import BatchPlan, Layout
    from pct_tf.training.optimizers import make_optimizer

    task = load_task("xnli")
    settings, pairs = resolve(task, preset, {}), load_split(task, data_dir, "train").pairs
    classifier, plan = prepare_classifier(task, settings, None)(), BatchPlan(len(pairs), settings.batch_size, 1, 1)
    batch = next(iter(classifier.training_dataset(pairs, plan, Layout(1, accumulation, fixed_shapes=True), 0)))
    model = classifier.model
    model.fuse = False
    model.compile(optimizer=make_optimizer(settings, plan.steps, model.trainable_variables)[0])
    tf.function(model.train_step, jit_compile=True, autograph=False).experimental_get_compiler_ir(batch)(
        "optimized_hlo"
    )
    return batch["input_ids"].shape.as_list()


if __name__ == "__main__":
    print(json.dumps(_compile_step(sys.argv[1], int(sys.argv[2]), sys.argv[3])))
