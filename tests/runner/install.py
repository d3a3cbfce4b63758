"""Pinned Python packages, installed once into a cache that all of a user's clones share."""

import fcntl
import hashlib
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "datax-arrow"


class Unavailable(Exception):
    """Something cannot be had on this machine. The message says how to get it."""


class NotBrought(Unavailable):
    """Something that no package has, and that CI is therefore not expected to have."""


@dataclass(frozen=True)
class Venv:
    """A virtual environment that holds the pinned packages and nothing else."""

    name: str
    pins: dict[str, str]

    @property
    def requirements(self) -> list[str]:
        return [f"{package}=={version}" for package, version in self.pins.items()]

    @property
    def folder(self) -> Path:
        """Named after its contents, so that a changed pin never disturbs a run in progress."""
        digest = hashlib.sha256(repr((sys.version, self.requirements)).encode()).hexdigest()
        return CACHE / "venvs" / f"{self.name}-{digest[:12]}"

    @property
    def python(self) -> str:
        return str(self.folder / "bin" / "python")

    def install(self) -> None:
        finished = self.folder / "finished"
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with self.folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if finished.exists() and os.path.exists(self.python):
                return
            wanted = " ".join(self.requirements)
            print(f"installing {wanted} into {self.folder}", file=sys.stderr)
            if subprocess.call([sys.executable, "-m", "venv", "--clear", self.folder]):
                raise Unavailable("Python's venv module is missing: apt install python3-venv")
            pip = [self.python, "-m", "pip", "--quiet", "--disable-pip-version-check", "install"]
            if subprocess.call([*pip, "--no-deps", "--no-cache-dir", *self.requirements]):
                raise Unavailable(f"installing {wanted} needs Python 3.11 or later, and PyPI")
            finished.touch()
