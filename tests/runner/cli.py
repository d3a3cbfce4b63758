"""Run every test, first installing what the selected tests need."""

import argparse
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from . import fixtures
from .fixtures import odbc
from .install import NotBrought, Unavailable

REPOSITORY = Path(__file__).resolve().parents[2]
CARGO_TEST = ("cargo", "test", "--workspace", "--no-fail-fast")
# The module whose tests need servers that take too long for CI, and the markers of those.
SLOW = "slow::"
SLOW_FIXTURES = ("airflow", "azurite", "group", "hadoop", "kdc", "seekdb", "standby")
SLOW_MARKERS = [f"needs_{it}" for it in SLOW_FIXTURES]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tests/run",
        usage="%(prog)s [--test NAME] [--slow] [FILTER...]",
        description=__doc__,
        epilog="Filters, and options such as --nocapture, go to the test binaries.",
        allow_abbrev=False,
    )
    parser.add_argument("--test", metavar="NAME", help="build and run only this test binary")
    parser.add_argument("--slow", action="store_true", help="run the slow tests, and no others")
    return parser


@contextmanager
def _building(command: Sequence[str]) -> Iterator[Callable[[], list[str]]]:
    """Start to build the tests. The function waits, and names those that the command selects."""
    with subprocess.Popen([*command, "--list"], stdout=subprocess.PIPE, text=True) as cargo:

        @cache
        def names() -> list[str]:
            lines = cargo.communicate()[0].splitlines()
            if cargo.returncode:
                raise subprocess.CalledProcessError(cargo.returncode, command)
            return [line.removesuffix(": test") for line in lines if line.endswith(": test")]

        try:
            yield names
        finally:
            cargo.terminate()


def _is_slow(fixture: tuple[str, fixtures.Provide]) -> bool:
    return fixture[0] in SLOW_MARKERS


def _run(binary: str, filters: Sequence[str], is_slow: bool) -> int:
    is_whole = not binary and not filters and not is_slow
    if is_slow:
        binary, filters = "integration", [SLOW + word for word in filters or [""]]
    else:
        filters = [*filters, "--skip", SLOW]
    targets = ["--test", binary] if binary else ["--tests"]
    cargo_test = [*CARGO_TEST, *(["--all-features"] if odbc.can_link() else [])]
    command = [*cargo_test, *targets, "--", "--include-ignored", *filters]
    environment = dict(os.environ)
    missing: dict[str, Unavailable] = {}
    with _building(command) as names, ExitStack() as provided:
        for marker, provide in sorted(fixtures.by_marker().items(), key=_is_slow):
            # All tests need all fixtures, which can then be installed during the build.
            is_sure = is_whole and marker not in SLOW_MARKERS
            if not is_sure and not any(marker in name for name in names()):
                continue
            try:
                environment |= provided.enter_context(provide())
            except Unavailable as reason:
                missing[marker] = reason
        if not names():
            print(f"tests/run: no test matches {' '.join(filters)}", file=sys.stderr)
            return 1
        skips = [word for marker in missing for word in ("--skip", marker)]
        failed = subprocess.call([*command, *skips], env=environment) != 0

    # Apart from the rest, because --include-ignored would compile `ignore` examples.
    if is_whole:
        failed |= subprocess.call([*cargo_test, "--doc"]) != 0
        print("tests/run: the slow tests were left out; `--slow` runs them", file=sys.stderr)

    for marker, why in missing.items():
        needy = [name for name in names() if marker in name]
        print(f"tests/run: {why}\nLeft out:", *needy, sep="\n  ", file=sys.stderr)
    lacks_a_package = not all(isinstance(why, NotBrought) for why in missing.values())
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
        return _run(options.test or "", [word for word in filters if word != "--"], options.slow)
    except subprocess.CalledProcessError as error:
        return error.returncode
    except OSError as error:
        print(f"tests/run: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
