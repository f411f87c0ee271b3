"""pct doctor"""

import argparse
import platform
import traceback
from collections.abc import Iterator

from pct_tf.cli.options import add_field_flags, given_fields
from pct_tf.errors import InputError
from pct_tf.tasks import presets
from pct_tf.tasks.settings import Execution, Settings
from pct_tf.tasks.task_file import load_task
from pct_tf.training.detection import check_precision, count_tpu_chips
from pct_tf.training.runtime import library_versions
from pct_tf.training.strategy import start_devices

_OF_PRESET = ["model", "batch_size", "epochs", "max_length", "shots", "max_train"]


def configure(parser: argparse.ArgumentParser) -> None:
    add_field_flags(parser, Execution, only=["strategy"])
    add_field_flags(parser, Settings, only=["precision"])
    group = parser.add_argument_group(
        "a real run", "With --preset, time a few full-size steps. It downloads the model."
    )
    group.add_argument("--preset", metavar="P", help="such as paper-fullshot")
    group.add_argument(
        "--task", choices=("xnli", "pawsx"), help="default: pawsx for paper-pawsx, the authors' script; else xnli"
    )
    group.add_argument("--data-dir", metavar="DIR", help="use the real pairs (default: made-up ones of their lengths)")
    add_field_flags(group, Settings, only=_OF_PRESET)
    add_field_flags(group, Execution, only=["accumulation"])
    parser.set_defaults(handler=run, strategy="auto", precision="float32", accumulation=1)


def run(arguments: argparse.Namespace) -> None:
    # Each line is printed as soon as it is known, so that a crash further on leaves it in view.
    def show(name: str, value: object) -> None:
        print(f"{name:<16}{value}", flush=True)

    last = "the start"
    try:
        for last, finding in _findings(arguments):
            show(last, finding)
    except Exception as error:
        if isinstance(error, InputError):
            cause = str(error)
        elif type(error).__name__ == "ResourceExhaustedError":
            cause = f"the device ran out of memory. Try --accumulation {2 * arguments.accumulation}."
        else:
            place = traceback.extract_tb(error.__traceback__)[-1]
            cause = f"{type(error).__name__} in {place.name}: {str(error).strip()[-1500:]}"
        show("verdict", f"FAILED after {last!r}: {cause}")
        raise InputError(f"{cause}\nFor a bug report, paste all that this command printed.") from error
    show("verdict", "OK. Training will start on this machine.")


def _findings(arguments: argparse.Namespace) -> Iterator[tuple[str, object]]:
    yield "system", platform.platform()
    yield from library_versions().items()
    yield "TPU chips", count_tpu_chips()
    overrides = {name: value for name, value in given_fields(arguments).items() if name in _OF_PRESET}
    if not arguments.preset and (overrides or arguments.data_dir or arguments.task):
        raise InputError("the flags of a real run need --preset, such as --preset paper-fullshot.")
    task = load_task(arguments.task or ("pawsx" if arguments.preset == "paper-pawsx" else "xnli"))
    few = {"shots": 16} if str(arguments.preset).endswith("fewshot") else {}
    settings = presets.resolve(task, arguments.preset, {**few, **overrides, "precision": arguments.precision})
    execution = Execution(strategy=arguments.strategy, accumulation=arguments.accumulation)
    check_precision(execution.strategy, settings.precision)

    devices = start_devices(execution.strategy)
    import tensorflow as tf

    from pct_tf.runs.trial import try_full_size, try_tiny_model

    yield "devices", " ".join(device.name for device in tf.config.list_logical_devices())
    yield "would use", f"{devices.hardware} in {settings.precision}, because {devices.reason}"
    yield from try_tiny_model(devices, settings.precision)
    if arguments.preset:
        yield from try_full_size(devices, task, settings, execution.accumulation or 1, arguments.data_dir)
