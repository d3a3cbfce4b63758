"""Check all of the project's Python: `python3 -m tests.runner.lint` in the repository's root."""

import subprocess
import sys
from pathlib import Path

from .install import Unavailable, Venv

LINTERS = Venv(
    "linters",
    {
        "ast-serialize": "0.13.1",
        "librt": "0.17.0",
        "mypy": "2.5.0",
        "mypy-extensions": "1.2.0",
        "pathspec": "1.1.1",
        "ruff": "0.17.8",
        "typing-extensions": "4.16.0",
    },
)


def _sources() -> list[str]:
    """Modules, and the scripts that only their first line shows to be Python."""
    git = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    files = map(Path, subprocess.check_output(git, text=True).split("\0"))
    return [
        str(file)
        for file in files
        if file.is_file()
        and (file.suffix == ".py" or file.read_bytes().startswith(b"#!/usr/bin/env python"))
    ]


def main() -> int:
    try:
        LINTERS.install()
    except Unavailable as reason:
        sys.exit(f"lint: {reason}")
    sources = _sources()
    modules = [source for source in sources if source.endswith(".py")]
    checks = [
        ["ruff", "check", *sources],
        ["ruff", "format", "--check", *sources],
        ["mypy", "--strict", *(it for it in modules if not it.startswith("tests/integration/"))],
        # One by one: to mypy, every script is the same module.
        *(["mypy", "--strict", script] for script in sources if script not in modules),
    ]
    return max(subprocess.call([LINTERS.python, "-m", *check]) != 0 for check in checks)


if __name__ == "__main__":
    sys.exit(main())
