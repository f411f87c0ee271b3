"""pct serve"""

import argparse
import dataclasses

from pct_tf.deploy.limits import Limits
from pct_tf.deploy.loaded import MOST_THREADS
from pct_tf.deploy.server import serve


def configure(parser: argparse.ArgumentParser) -> None:
    default = " (default: %(default)s)"
    parser.add_argument("folder", metavar="DIR", help="the --out folder of `pct export`, or one version in it")
    parser.add_argument("--host", default="127.0.0.1", metavar="ADDRESS", help="where to listen" + default)
    parser.add_argument("--port", type=int, default=8501, metavar="N", help="0 takes any free port" + default)
    parser.add_argument("--name", default="pct", help="the model's name in the routes" + default)
    parser.add_argument(
        "--poll-seconds",
        type=float,
        default=1.0,
        metavar="X",
        help="look for a new version this often; 0 never" + default,
    )
    parser.add_argument(
        "--threads", type=int, metavar="N", help=f"for a LiteRT model (default: the cores, up to {MOST_THREADS})"
    )
    for limit in dataclasses.fields(Limits):
        flag = "--" + limit.name.replace("_", "-")
        parser.add_argument(flag, type=int, default=limit.default, metavar="N", help=limit.metadata["help"] + default)
    parser.set_defaults(handler=run)


def run(arguments: argparse.Namespace) -> None:
    limits = Limits(**{limit.name: getattr(arguments, limit.name) for limit in dataclasses.fields(Limits)})
    options = {name: getattr(arguments, name) for name in ("folder", "host", "port", "name", "poll_seconds", "threads")}
    serve(limits=limits, ready=lambda url: print(url, flush=True), **options)
