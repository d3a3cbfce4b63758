"""Release builds of the workspace's programs."""

import json
import subprocess
from pathlib import Path

from .base import HarnessError

REPOSITORY = Path(__file__).resolve().parents[2]


def release(binary: str, kind: str = "--bin") -> str:
    """Build one program, and return its path."""
    command = ["cargo", "build", "--release", "--workspace", "--locked", kind, binary]
    command.append("--message-format=json-render-diagnostics")
    done = subprocess.run(command, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise HarnessError(f"cannot build {binary}")
    programs = (json.loads(line).get("executable") for line in done.stdout.splitlines())
    return str(next(filter(None, programs)))
