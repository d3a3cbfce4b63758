"""One run of the program: its start, its log, its signals and its report."""

from __future__ import annotations

import importlib.metadata
import json
import logging
import os
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from ._errors import Error
from ._report import Report

PROGRAM = "datax-arrow"
LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warning": logging.WARNING}

logger = logging.getLogger("datax_arrow")


def program() -> str:
    """This package's own, since a virtual environment need not be on the PATH."""
    with suppress(importlib.metadata.PackageNotFoundError):
        for file in importlib.metadata.files(PROGRAM) or []:
            if file.name == PROGRAM and os.path.isfile(path := str(file.locate())):
                return path
    if found := shutil.which(PROGRAM):
        return found
    raise Error(f"the program {PROGRAM} is missing", "install the wheel, or put it on the PATH")


class Process:
    """Leaving its `with` block stops the job as Ctrl-C would, unless that has ended."""

    def __init__(
        self, words: Sequence[str], stdin: IO[bytes] | None = None, has_output: bool = False
    ) -> None:
        if any("\0" in word for word in words):
            raise ValueError("an argument holds a NUL character")
        self._folder = tempfile.TemporaryDirectory(prefix="datax-arrow-")
        self._report = Path(self._folder.name, "report.json")
        command, *rest = words
        own = [f"--report={self._report}", "--log-format=json", f"--parent={os.getpid()}"]
        if logger.isEnabledFor(logging.DEBUG):
            own.append("--verbose")
        # In a file without a name, passwords stay out of the process list.
        with tempfile.TemporaryFile() as listed:
            listed.writelines(os.fsencode(word) + b"\0" for word in [command, *own, *rest])
            listed.seek(0)
            self._child = subprocess.Popen(
                [program(), f"@/dev/fd/{listed.fileno()}"],
                pass_fds=[listed.fileno()],
                stdin=stdin or subprocess.DEVNULL,
                stdout=subprocess.PIPE if has_output else None,
                stderr=subprocess.PIPE,
                # Else it would get a terminal's Ctrl-C twice, and end without cleaning up.
                start_new_session=True,
            )
        self.output = self._child.stdout
        self._unlogged: list[str] = []
        self._is_unwanted = False
        self._logging = threading.Thread(target=self._pass_log_on, daemon=True)
        self._logging.start()

    def __enter__(self) -> Process:
        return self

    def __exit__(self, cause: type[BaseException] | None, *_: object) -> None:
        # A stream that is closed early has nothing to warn of.
        self._is_unwanted = cause is GeneratorExit
        try:
            self._child.send_signal(signal.SIGINT)
            if self.output:
                self.output.close()
            self._child.wait()
        finally:
            # Only a second interruption finds it still running.
            self._child.kill()
            self._child.wait()
            self._folder.cleanup()

    def _pass_log_on(self) -> None:
        assert self._child.stderr
        with self._child.stderr as lines:
            for line in lines:
                try:
                    entry = json.loads(line)
                    level, message = LEVELS.get(entry["level"]), entry["message"]
                except (ValueError, KeyError, TypeError):
                    self._unlogged = [*self._unlogged[-20:], line.decode(errors="replace")]
                    continue
                # The caller gets an error as an exception.
                if level and message != "ended" and not self._is_unwanted:
                    logger.log(level, "%s", message)
                elif not level:
                    self._unlogged = [message]

    def finish(self) -> Report:
        """Waits for the job, and raises unless it has succeeded."""
        status = self._child.wait()
        self._logging.join()
        report: Report | None = None
        with suppress(OSError, ValueError):
            report = json.loads(self._report.read_bytes())
        if report and report["status"] == "succeeded":
            return report
        if report and "error" in report:
            raise Error(report["error"]["message"], report["error"].get("help"), report)
        if status < 0:
            cause = f"{PROGRAM} was ended by {signal.Signals(-status).name}"
            raise Error(cause, "run the same job again, which finishes or clears what it has left")
        said = "".join(self._unlogged).split("\n\nUsage:")[0].split("\n\nFor more")[0]
        raise Error(said.removeprefix("error: ").strip() or f"{PROGRAM} has exited with {status}")
