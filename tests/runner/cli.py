"""Run every test, first installing what the selected tests need."""

import argparse
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from . import fixtures
from .fixtures import odbc
from .install import NotBrought, Unavailable

REPOSITORY = Path(__file__).resolve().parents[2]
CARGO_TEST = ("cargo", "test", "--workspace", "--no-fail-fast")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tests/run",
        usage="%(prog)s [--test NAME] [FILTER...]",
        description=__doc__,
        epilog="Filters, and options such as --nocapture, go to the test binaries.",
        allow_abbrev=False,
    )
    parser.add_argument("--test", metavar="NAME", help="build and run only this test binary")
    return parser


def _names(command: Sequence[str]) -> list[str]:
    """Build the tests, and name those that the command selects."""
    listing = subprocess.check_output([*command, "--list"], text=True)
    return [line.removesuffix(": test") for line in listing.splitlines() if line.endswith(": test")]


def _run(binary: str, filters: Sequence[str]) -> int:
    targets = ["--test", binary] if binary else ["--tests"]
    cargo_test = [*CARGO_TEST, *(["--all-features"] if odbc.can_link() else [])]
    command = [*cargo_test, *targets, "--", "--include-ignored", *filters]
    names = _names(command)
    if not names:
        print(f"tests/run: no test matches {' '.join(filters)}", file=sys.stderr)
        return 1

    environment = dict(os.environ)
    left_out, lacks_a_package = [], False
    with ExitStack() as provided:
        for marker, provide in fixtures.by_marker().items():
            needy = [name for name in names if marker in name]
            if not needy:
                continue
            try:
                environment |= provided.enter_context(provide())
            except Unavailable as reason:
                lacks_a_package |= not isinstance(reason, NotBrought)
                command += ["--skip", marker]
                left_out.append("\n  ".join([f"tests/run: {reason}\nLeft out:", *needy]))
        failed = subprocess.call(command, env=environment) != 0

    # Apart from the rest, because --include-ignored would compile `ignore` examples.
    if not binary and not filters:
        failed |= subprocess.call([*cargo_test, "--doc"]) != 0

    for notice in left_out:
        print(notice, file=sys.stderr)
    if lacks_a_package and os.environ.get("CI", "").lower() in ("true", "1"):
        print(
            "tests/run: in CI, only tests whose server has no package may be left out",
            file=sys.stderr,
        )
        return 1
    return int(failed)


def main() -> int:
    options, filters = _parser().parse_known_args()
    os.chdir(REPOSITORY)
    # Unwind on SIGTERM too, so that fixtures stop what they started.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    try:
        return _run(options.test or "", [word for word in filters if word != "--"])
    except subprocess.CalledProcessError as error:
        return error.returncode
    except OSError as error:
        print(f"tests/run: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
