"""Speed and memory, measured beside PyTorch, ONNX Runtime and OpenVINO. The figures are in docs/performance.md.

    python -m venv .venv-peers && .venv-peers/bin/pip install -r experiments/benchmarks/requirements-int8.txt
    python experiments/benchmark.py --run runs/fewshot/pct-k16-seed1

`--run` is any trained PCT run of XLM-R base on XNLI. Run it on an idle machine with 24 GB of memory: all parts
together take about an hour on two cores, and `--only` names some.
"""

import argparse
import functools
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from experiments.benchmarks import features, first_use, int8, memory, reading, serving, transformer, vectors
from experiments.benchmarks.small_models import lexical_rates, tiny_run
from experiments.runner.command_line import name_list
from pct_tf.cli.main import run_guarded
from pct_tf.errors import InputError
from pct_tf.storage import write_json
from pct_tf.tasks.settings import DEFAULT_MODEL

Part = Callable[[argparse.Namespace, Path], dict[str, float]]
PARTS: dict[str, Part] = {
    "training": lambda a, scratch: transformer.training(a.model, a.data_dir, a.peer_python, a.rounds),
    "bfloat16": lambda a, scratch: transformer.bfloat16(a.model, a.data_dir, a.peer_python, a.rounds),
    "stock-layers": lambda a, scratch: transformer.stock_layers(a.model, a.data_dir, a.rounds),
    "evaluation": lambda a, scratch: transformer.evaluation(a.run, a.data_dir, a.peer_python, a.rounds),
    "pipeline": lambda a, scratch: transformer.pipeline(a.model, a.data_dir),
    "prediction": lambda a, scratch: memory.prediction(a.run, a.data_dir, scratch),
    "training-memory": lambda a, scratch: memory.training(a.data_dir, scratch),
    "xla-memory": lambda a, scratch: memory.xla(a.data_dir, scratch),
    "reading": lambda a, scratch: reading.measure(),
    "streaming": lambda a, scratch: memory.streaming(tiny_run(scratch), scratch),
    "vectors": lambda a, scratch: vectors.measure(),
    "word-vector-models": lambda a, scratch: lexical_rates(
        a.word_vector_runs, a.data_dir, a.keep and a.keep / "int8-deberta/litert/1"
    ),
    "serving": lambda a, scratch: serving.measure(a.run, a.data_dir, scratch),
    "int8": lambda a, scratch: int8.measure(a.run, a.data_dir, scratch, a.peer_python, a.rounds, ["onnx", "openvino"]),
    "int8-deberta": lambda a, scratch: int8.measure(
        a.deberta_run, a.data_dir, scratch, a.peer_python, a.rounds, ["onnx", "openvino"]
    ),
    "first-answer": lambda a, scratch: first_use.first_answer(
        a.deberta_run, a.keep / "int8-deberta", a.peer_python, a.rounds
    ),
    "documents": lambda a, scratch: first_use.documents(a.keep / "int8-deberta/litert/1", a.data_dir),
    "heavy-requests": lambda a, scratch: serving.under_heavy_requests(a.keep / "int8-deberta/litert/1", a.data_dir),
    "features": lambda a, scratch: features.measure(a.word_vector_runs[-1], a.data_dir, scratch),
    "many-rows": lambda a, scratch: features.many_rows(a.word_vector_runs[-1], a.data_dir, scratch),
    "capped-training": lambda a, scratch: first_use.capped_training(a.data_dir, scratch, a.steps),
    "server-load": lambda a, scratch: serving.measure_tiny(tiny_run(scratch), scratch),
}
NEEDS = {
    "training": ["peer_python"],
    "evaluation": ["peer_python", "run"],
    "bfloat16": ["peer_python"],
    "int8": ["peer_python", "run"],
    "int8-deberta": ["peer_python", "deberta_run"],
    "first-answer": ["peer_python", "deberta_run", "keep"],
    "documents": ["keep"],
    "prediction": ["run"],
    "serving": ["run"],
    "heavy-requests": ["keep"],
    "word-vector-models": ["word_vector_runs"],
    "features": ["word_vector_runs"],
    "many-rows": ["word_vector_runs"],
}


def measure(arguments: argparse.Namespace) -> None:
    if arguments.keep:
        arguments.keep.mkdir(parents=True, exist_ok=True)
    lacking = {need for need in ("word_vector_runs", "deberta_run", "keep") if not getattr(arguments, need)}
    lacking |= {"keep"} if "deberta_run" in lacking else set()
    parts = arguments.only or [name for name in PARTS if not lacking & set(NEEDS.get(name, ()))]
    for name in parts:
        for need in NEEDS.get(name, []):
            value = getattr(arguments, need)
            if not value or (isinstance(value, Path) and not value.exists()):
                raise InputError(f"the {name} part needs --{need.replace('_', '-')} to exist. See --help.")
    figures = json.loads(arguments.out.read_text()) if arguments.out and arguments.out.exists() else {}
    for name in parts:
        with tempfile.TemporaryDirectory() as temporary:
            scratch = arguments.keep / name if arguments.keep and name.startswith("int8") else Path(temporary)
            scratch.mkdir(parents=True, exist_ok=True)
            figures[name] = {key: float(f"{value:.4g}") for key, value in PARTS[name](arguments, scratch).items()}
        print(name, *(f"  {key:<48}{value:>12,.4g}" for key, value in figures[name].items()), sep="\n", flush=True)
        if arguments.out:
            write_json(arguments.out, figures)


def main() -> int:
    def path(text: str) -> Path:
        # Not resolved, since an environment's python is a link that must stay one.
        return Path(text).absolute()

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", type=name_list(list(PARTS)), metavar="A,B,...", help=", ".join(PARTS))
    parser.add_argument("--run", type=path, help="a trained run")
    parser.add_argument("--deberta-run", type=path, help="an imported mDeBERTa NLI model")
    parser.add_argument(
        "--keep", type=path, metavar="DIR", help="keep the int8 parts' models here, for later parts and runs"
    )
    parser.add_argument(
        "--word-vector-runs", type=path, nargs="+", metavar="RUN", help="trained BiLSTM and attention runs"
    )
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--data-dir", type=path, default="data")
    parser.add_argument("--peer-python", type=path, default=".venv-peers/bin/python")
    parser.add_argument("--rounds", type=int, default=3, help="timed turns against each peer (default: 3)")
    parser.add_argument("--steps", type=int, default=100, help="of capped-training (default: 100)")
    parser.add_argument("--out", type=path, metavar="FILE", help="add the figures to this JSON file")
    return run_guarded(functools.partial(measure, parser.parse_args()))


if __name__ == "__main__":
    raise SystemExit(main())
