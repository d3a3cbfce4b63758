"""Runs a job on Spark, with a Spark task for each of its groups.

    spark-submit launchers/spark.py JOB --plan s3://lake/plans/orders [-p "-Dday=20310102"]

The driver plans and commits. Where each group runs, and how often it is tried, is up to Spark.
"""

import argparse
import contextlib
import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pyspark import SparkConf, SparkContext, SparkFiles

PR_SET_PDEATHSIG = 1


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Runs a job of datax-arrow on Spark.")
    add = parser.add_argument
    add("job", metavar="JOB", help="the job file, on the driver's machine")
    add("--plan", required=True, help="a folder or URL that the driver and all executors reach")
    add("-p", "--params", action="append", default=[], metavar="TEXT", help="the job's variables")
    add("-D", dest="defines", action="append", default=[], metavar="NAME=VALUE", help="one of them")
    add("--binary", default="datax-arrow", help="the program to ship (default: the one on PATH)")
    add("--env", action="append", default=[], metavar="NAME", help="pass this variable to workers")
    add("--ship-job", action="store_true", help="send workers the job, for secrets written in it")
    add("--channels", metavar="N", help="the tasks that run at once, on all workers together")
    add("--max-rate", metavar="SIZE", help="the most bytes a second, for all workers together")
    add("--memory", metavar="SIZE", help="the memory of one worker")
    add("--state-dir", metavar="FOLDER", help="where the watermark of an incremental job is")
    add("--job-key", metavar="KEY", help="what that watermark knows the job by")
    add("--verify", action="store_true", help="compare the target with what was loaded")
    add("--report", metavar="FILE", help="write the report of all groups here")
    # To argparse, a value that starts with a dash is another option.
    words, joined = iter(sys.argv[1:]), []
    for word in words:
        joined.append(f"--params={next(words, '')}" if word in ("-p", "--params") else word)
    return parser.parse_args(joined)


def passed_on(options: argparse.Namespace, *names: str) -> list[str]:
    values = {name: getattr(options, name.replace("-", "_")) for name in names}
    given = {name: value for name, value in values.items() if value}
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in given.items()]


def end_with_parent() -> None:
    """So that neither a snapshot nor a worker outlives a Spark process that is killed."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)


@dataclass(frozen=True)
class Worker:
    """What an executor needs to run a group."""

    binary: str
    arguments: list[str]
    environment: dict[str, str]
    job_file: str | None

    def __call__(self, group: int) -> None:
        program = SparkFiles.get(self.binary)
        if not os.access(program, os.X_OK):
            os.chmod(program, 0o755)
        command = [program, "work", *self.arguments, f"--group={group}"]
        if self.job_file:
            command.append(f"--job={SparkFiles.get(self.job_file)}")
        with subprocess.Popen(
            command,
            env=os.environ | self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            preexec_fn=end_with_parent,
        ) as process:
            last_lines: deque[str] = deque(maxlen=20)
            for line in process.stdout or []:
                sys.stderr.write(line)
                last_lines.append(line)
        if process.returncode:
            raise RuntimeError(f"group {group} failed:\n{''.join(last_lines)}")


@contextlib.contextmanager
def planned(command: list[str]) -> Iterator[int]:
    """Gives the number of groups, and holds the source's snapshot meanwhile."""
    with (
        tempfile.NamedTemporaryFile() as report,
        subprocess.Popen(
            [*command, "--hold", f"--report={report.name}"],
            stdout=subprocess.PIPE,
            errors="replace",
            preexec_fn=end_with_parent,
        ) as holder,
    ):
        try:
            # It prints the plan once that and the report are complete, and nothing if it fails.
            summary = holder.stdout.readline() if holder.stdout else ""
            if not summary:
                sys.exit(holder.wait() or 1)
            print(summary, end="", file=sys.stderr)
            yield json.loads(Path(report.name).read_bytes())["taskGroups"]
        finally:
            holder.terminate()
            holder.communicate()


def main() -> int:
    options = parse_arguments()
    binary = shutil.which(options.binary) or sys.exit(f"error: no program {options.binary}")
    if unset := [name for name in options.env if name not in os.environ]:
        sys.exit(f"error: --env names {', '.join(unset)}, which this process does not have")
    plan = options.plan if "://" in options.plan else os.path.abspath(options.plan)
    variables = [f"--params={text}" for text in options.params]
    variables += [f"-D{definition}" for definition in options.defines]
    planning = [binary, "plan", options.job, f"--out={plan}", *variables]
    planning += passed_on(options, "channels", "max-rate", "state-dir", "job-key", "verify")
    ending = [plan, f"--job={options.job}", *variables]
    worker = Worker(
        binary=os.path.basename(binary),
        arguments=[plan, *passed_on(options, "memory"), *(variables if options.ship_job else [])],
        environment={name: os.environ[name] for name in options.env},
        job_file=os.path.basename(options.job) if options.ship_job else None,
    )

    # Unwinding aborts the plan.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    configuration = SparkConf().setIfMissing("spark.app.name", Path(options.job).stem)
    with SparkContext(conf=configuration) as spark:
        for file in [binary, *([options.job] if options.ship_job else [])]:
            spark.addFile(os.path.abspath(file))
        with planned(planning) as groups:
            try:
                spark.parallelize(range(groups), max(groups, 1)).foreach(worker)
            except BaseException:
                subprocess.call([binary, "abort", *ending])
                raise
    return subprocess.call([binary, "commit", *ending, *passed_on(options, "report")])


if __name__ == "__main__":
    sys.exit(main())
