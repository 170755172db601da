"""The `cfguard` command. Each subcommand imports what it needs when it runs."""

import argparse
import os
import sys
from collections.abc import Sequence

from cfguard._cli import ledger
from cfguard._version import __version__

_BROKEN_PIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code."""
    parser = argparse.ArgumentParser(
        prog="cfguard", description="Counterfactual advice that still holds after retraining."
    )
    parser.add_argument("--version", action="version", version=f"cfguard {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    demo = commands.add_parser("demo", help="advise, commit and retrain on synthetic applicants")
    demo.set_defaults(run=_demo)
    ledger.add_commands(commands)
    arguments = parser.parse_args(argv)
    try:
        code = arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has left. Python would complain again while it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    return code


def _demo(arguments: argparse.Namespace) -> int:
    from cfguard._cli.demo import run_demo

    run_demo()
    return 0
