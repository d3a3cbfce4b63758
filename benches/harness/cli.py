"""Time datax-arrow side by side with the fastest peers."""

import argparse
import fcntl
import os
import shlex
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.runner.install import Unavailable

from . import (
    build,
    changes,
    far,
    growth,
    lakes,
    lineitem,
    memory,
    migrations,
    plugins,
    report,
    shapes,
    stores,
)
from .base import THREADS, WORK, Dataset, HarnessError
from .bench import FLOOR, PEERS, PLAIN, PRODUCT, Bench
from .measure import GNU_TIME, Result, measure
from .servers import SERVERS

WORKLOADS = {
    assemble.__name__.replace("_", "-"): assemble
    for assemble in (
        *lineitem.WORKLOADS,
        *shapes.WORKLOADS,
        *changes.WORKLOADS,
        *far.WORKLOADS,
        *growth.WORKLOADS,
        *lakes.WORKLOADS,
        *memory.WORKLOADS,
        *migrations.WORKLOADS,
        *plugins.WORKLOADS,
        *stores.WORKLOADS,
    )
}
MAIN_WORKLOAD = "csv-parquet"


def _dataset(text: str) -> Dataset:
    if not 0.01 <= float(text) <= 100:
        raise argparse.ArgumentTypeError("the scale must be between 0.01 and 100")
    return Dataset(float(text))


def _count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def _workload(name: str) -> str:
    if name not in WORKLOADS:
        raise argparse.ArgumentTypeError(f"{name!r} is none of {', '.join(WORKLOADS)}")
    return name


def _contenders(text: str) -> set[str]:
    known = (*PEERS, FLOOR, PLAIN, PRODUCT)
    names = set(text.split(","))
    if not names <= set(known):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(known)}")
    return names


def _binary(text: str) -> list[str]:
    """Made absolute, because contenders run in the work folder."""
    program = shutil.which(text)
    if not program:
        raise argparse.ArgumentTypeError(f"{text!r} is not an executable")
    return [str(Path(program).absolute())]


def _command(text: str) -> list[str]:
    program, *arguments = shlex.split(text)
    return _binary(program) + arguments


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    add = parser.add_argument
    names = f"any of {', '.join(WORKLOADS)} ({MAIN_WORKLOAD})"
    add("workloads", nargs="*", type=_workload, metavar="WORKLOAD", help=names)
    add("--scale", type=_dataset, default=Dataset(1), metavar="S", help="the size of the data (1)")
    add("--runs", type=_count, default=3, metavar="N", help="runs of each contender (3)")
    add("--only", type=_contenders, metavar="PEER,...", help="only these peers beside datax-arrow")
    add("--product", type=_binary, metavar="BIN", help="time this binary, not a new release build")
    add("--datax", type=_command, metavar="CMD", help="also time DataX, as `CMD run JOB.json`")
    add("--json", type=Path, metavar="FILE", help="also write every sample here")
    return parser


def _prepare(options: argparse.Namespace) -> list[Bench]:
    """Build, install, generate and load all that the workloads need, before anything is timed."""
    if not shutil.which(GNU_TIME):
        raise HarnessError(f"{GNU_TIME} is missing: apt install time")
    product = options.product or [build.release(PRODUCT)]
    benches = []
    for name in options.workloads or [MAIN_WORKLOAD]:
        bench = Bench(name, options.scale, product, options.datax)
        WORKLOADS[name](bench)
        if options.only:
            wanted = options.only | {PRODUCT}
            bench.contenders = [each for each in bench.contenders if each.name in wanted]
        benches.append(bench)
    return benches


def _run(options: argparse.Namespace) -> int:
    benches = _prepare(options)
    # Contenders inherit this, so that none gains by starting more threads than it was told to.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])
    print(f"Scale {options.scale.scale:g}; medians of {options.runs}\n")
    results: dict[str, list[Result]] = {}
    for bench in benches:
        results[bench.workload] = measure(bench, options.runs)
        report.print_workload(bench.workload, results[bench.workload])
        if options.json:
            report.write_json(options.json, options.scale, results)
    report.print_ratios(results)
    return int(any(result.error for each in results.values() for result in each))


@contextmanager
def _work_folder() -> Iterator[None]:
    """Hold the work folder alone, and leave no server running in it."""
    (WORK / "home").mkdir(parents=True, exist_ok=True)
    with (WORK / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise HarnessError(f"another run is using {WORK}; wait, or set PEERS_WORK") from None
        try:
            yield
        finally:
            for server in SERVERS:
                if server.started:
                    server.stop()


def main() -> int:
    options = _parser().parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with _work_folder():
            return _run(options)
    except (HarnessError, Unavailable, OSError) as error:
        print(f"benches/run: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
