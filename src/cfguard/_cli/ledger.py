"""The arguments and exit codes of `cfguard ledger`."""

import argparse
import sys
from typing import Any

from cfguard._ledger.errors import LedgerError, TamperedError

OK, TAMPERED, BAD_INPUT, UNAVAILABLE, NO_MATCH = range(5)
_EXIT_CODES = (
    "Exit codes: 0 success, 1 history was altered, 2 bad arguments, 3 the ledger or a file can't "
    "be opened or written, 4 no such commitment or subject."
)


class NoMatchError(LookupError):
    """The ledger has no such commitment or subject."""


def add_commands(commands: Any) -> None:
    parser = commands.add_parser(
        "ledger", help="inspect, verify, export or erase", epilog=_EXIT_CODES
    )
    parser.set_defaults(run=_run)
    actions = parser.add_subparsers(required=True, dest="action", metavar="ACTION")

    def add(name: str, purpose: str, *, reports: bool = False) -> argparse.ArgumentParser:
        action = actions.add_parser(name, help=purpose, description=purpose, epilog=_EXIT_CODES)
        action.add_argument("ledger", help="a path, or a postgresql:// URL")
        if reports:
            action.add_argument("--as-of", metavar="TIME", help="ISO 8601; UTC without a zone")
            action.add_argument("--json", action="store_true", help="print JSON")
        return action

    add("summary", "count commitments, returns and UCEs", reports=True)
    listing = add("list", "list commitments", reports=True)
    listing.add_argument("--subject", metavar="ID")
    listing.add_argument(
        "--status", choices=["open", "expired", "withdrawn", "superseded", "redeemed", "erased"]
    )
    show = add("show", "show one commitment, its letter and its returns", reports=True)
    show.add_argument("commitment_id", type=int)
    verify = add("verify", "check that history is unaltered, and print the head")
    verify.add_argument("--head", help="a head printed earlier, to detect truncation or rewriting")
    add("export", "write everything to a JSON Lines file").add_argument("file")
    add("restore", "make a new ledger from an export").add_argument("file")
    erase = add("erase", "remove people's IDs and values for good")
    erase.add_argument("subject_ids", nargs="+", metavar="subject_id")


def _run(arguments: argparse.Namespace) -> int:
    from cfguard._cli.ledger_actions import ACTIONS
    from cfguard._wording import printable

    codes = {
        TamperedError: TAMPERED,
        NoMatchError: NO_MATCH,
        ValueError: BAD_INPUT,
        LedgerError: UNAVAILABLE,
        OSError: UNAVAILABLE,
    }
    try:
        ACTIONS[arguments.action](arguments)
    except BrokenPipeError:
        raise
    except tuple(codes) as error:
        print(f"cfguard: {printable(error)}", file=sys.stderr)
        return next(code for kind, code in codes.items() if isinstance(error, kind))
    return OK
