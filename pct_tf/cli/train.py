"""pct train"""

import argparse

from pct_tf.cli.options import add_field_flags, given_fields
from pct_tf.cli.reading import add_reading_flags, read_options
from pct_tf.report.verdict import format_validation
from pct_tf.runs.folder import RunFolder
from pct_tf.runs.train import train
from pct_tf.tasks.presets import PRESETS
from pct_tf.tasks.settings import Execution, Settings

_USUAL = ("method", "model", "continue_from", "shots", "seed")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "pct train (--train FILE | --task T --data-dir DIR) --out RUN [options]"
    parser.add_argument("--train", metavar="FILE", help="your labelled pairs")
    parser.add_argument("--out", required=True, metavar="RUN", help="the run folder; the same command again resumes")
    parser.add_argument(
        "--task", metavar="T", help="xnli, pawsx or a task file (default: the labels of --train, from an NLI model)"
    )
    parser.add_argument("--data-dir", metavar="DIR", help="train on the task's benchmark, kept in or fetched to DIR")
    parser.add_argument("--dev", metavar="FILE", help="labelled pairs that are scored after each epoch")
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="train anew, and replace the run in --out at the end, keeping its calibration and threshold",
    )
    parser.add_argument("--preset", metavar="P", help=f"a recipe: {', '.join(PRESETS)}")
    add_field_flags(parser, Settings, only=_USUAL)
    add_field_flags(parser.add_argument_group("more settings", "Each overrides the preset."), Settings, skip=_USUAL)
    add_field_flags(parser.add_argument_group("execution", "These may change when a run is resumed."), Execution)
    add_reading_flags(parser)
    parser.set_defaults(handler=run)


def run(arguments: argparse.Namespace) -> None:
    trained = train(
        arguments.task,
        out=arguments.out,
        train=arguments.train,
        dev=arguments.dev,
        data_dir=arguments.data_dir,
        preset=arguments.preset,
        overwrite=arguments.overwrite,
        read_options=read_options(arguments),
        **given_fields(arguments),
    )
    if validation := trained.validation:
        print(format_validation(validation))
    record = RunFolder(trained.path).record()
    if record.kept_epoch is None:  # its last run.json was lost
        print(trained.path)
        return
    dev = "" if record.dev_accuracy is None else f", dev accuracy {100 * record.dev_accuracy:.1f}%"
    kept = f"kept epoch {record.kept_epoch}" if record.kept_epoch else "a read-out, with no fine-tuning"
    print(
        f"{trained.path}: {kept}{dev}; "
        f"{(record.train_seconds or 0) / 60:.1f} minutes, peak memory {record.peak_memory_gb:.1f} GB"
    )
