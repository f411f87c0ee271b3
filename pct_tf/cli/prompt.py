"""pct prompt"""

import argparse
import json

from pct_tf.cli.options import add_task_flag, add_tokenizer_flags
from pct_tf.runs.by_hand import prompt


def configure(parser: argparse.ArgumentParser) -> None:
    add_task_flag(parser)
    parser.add_argument("--language", required=True, metavar="L")
    parser.add_argument("--premise", required=True, metavar="P")
    parser.add_argument("--hypothesis", required=True, metavar="H")
    parser.add_argument("--prompt", default="default", metavar="NAME", help="another of the task's prompts")
    add_tokenizer_flags(parser)
    parser.add_argument("--json", action="store_true", help="print the question as JSON")
    parser.set_defaults(handler=run)


def run(arguments: argparse.Namespace) -> None:
    pair = (arguments.task, arguments.language, arguments.premise, arguments.hypothesis)
    question = prompt(*pair, model=arguments.model, max_length=arguments.max_length, name=arguments.prompt)
    if arguments.json:
        print(json.dumps(question, ensure_ascii=False))
        return
    print(question["text"])
    print("tokens:", *question["tokens"])
    print("ids:   ", *question["input_ids"])
    mask = f"the mask at position {question['mask_position']}" if question["mask_position"] else "no mask"
    print(f"{len(question['input_ids'])} tokens, with {mask}")
