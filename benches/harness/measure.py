"""Timing whole processes, in turns."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from .base import ENV, WORK, HarnessError
from .bench import Bench, Contender

LOGS = WORK / "logs"
GNU_TIME = "/usr/bin/time"
TIME_LIMIT_S = 1200


@dataclass
class Sample:
    wall_s: float
    cpu_s: float  # user + system, of the contender and its children
    other_cpu_s: float  # the rest of the machine: the servers, and any noise
    peak_rss_bytes: int
    output_bytes: int | None = None


@dataclass
class Result:
    workload: str
    contender: str
    samples: list[Sample] = field(default_factory=list)
    error: str | None = None
    remark: str = ""

    def median(self, measure: str) -> float:
        return float(median(getattr(sample, measure) or 0 for sample in self.samples))


def _machine_cpu_s() -> float:
    with open("/proc/stat") as stat:
        user, nice, system, _idle, _iowait, irq, softirq = map(int, stat.readline().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


def _time(contender: Contender, log: Path) -> Sample:
    """Peak RSS comes from GNU time: a direct child would inherit this interpreter's peak."""
    reports = [LOGS / f"rss.{n}" for n in range(len(contender.commands))]
    processes: list[subprocess.Popen[bytes]] = []

    def kill() -> None:
        for process in processes:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    watchdog = threading.Timer(TIME_LIMIT_S, kill)
    watchdog.start()
    cpu = 0.0
    try:
        with log.open("wb") as sink:
            machine_before, start = _machine_cpu_s(), time.perf_counter()
            for command, report in zip(contender.commands, reports, strict=True):
                process = subprocess.Popen(
                    [GNU_TIME, "--format=%M", f"--output={report}", *command],
                    cwd=WORK / "home",
                    env=ENV | contender.env,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL if contender.discards else sink,
                    stderr=sink,
                    start_new_session=True,
                )
                processes.append(process)
            for process in processes:
                _, status, usage = os.wait4(process.pid, 0)
                process.returncode = os.waitstatus_to_exitcode(status)
                cpu += usage.ru_utime + usage.ru_stime
            wall, machine = time.perf_counter() - start, _machine_cpu_s() - machine_before
    finally:
        watchdog.cancel()
        kill()
    if wall >= TIME_LIMIT_S:
        raise HarnessError(f"stopped after {TIME_LIMIT_S} s")
    for process in processes:
        if process.returncode:
            raise HarnessError(f"exit status {process.returncode}")
    rss = sum(int(report.read_text()) for report in reports) * 1024
    return Sample(wall, cpu, max(0.0, machine - cpu), rss)


def _warm(bench: Bench) -> None:
    for source in bench.sources:
        if isinstance(source, Path):
            with source.open("rb", buffering=0) as file:
                while file.read(1 << 20):
                    pass
        else:
            source.warm(bench.data.database)


def _run_once(bench: Bench, contender: Contender, log: Path) -> Sample:
    contender.output.clear()
    _warm(bench)
    contender.output.prepare()
    os.sync()
    sample = _time(contender, log)
    contender.output.check(log.read_text(errors="replace"))
    sample.output_bytes = contender.output.size()
    contender.output.clear()
    return sample


def measure(bench: Bench, runs: int) -> list[Result]:
    """Each round runs every contender once, starting one further along. A failure drops out."""
    LOGS.mkdir(exist_ok=True)
    entries = [(each, Result(bench.workload, each.name)) for each in bench.contenders]
    for turn in range(runs):
        first = turn % len(entries)
        for contender, result in entries[first:] + entries[:first]:
            if result.error:
                continue
            if sys.stderr.isatty():
                status = f"{bench.workload} {turn + 1}/{runs} {contender.name}"
                print(f"{status:60}", end="\r", file=sys.stderr, flush=True)
            log = LOGS / f"{bench.workload}.{contender.name}.log"
            try:
                result.samples.append(_run_once(bench, contender, log))
                result.remark = contender.output.remark()
            except HarnessError as error:
                result.error = f"{error} (see {log})"
    return [result for _, result in entries]
