"""What the fixtures that run a server share: getting the program, a port, and a tidy end."""

import fcntl
import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from .install import CACHE, NotBrought, Unavailable

HOST = "127.0.0.1"
PATIENCE_SECONDS = 180


def find(program: str) -> str | None:
    """Servers are installed outside an ordinary user's PATH."""
    return shutil.which(program) or shutil.which(program, path="/usr/sbin:/usr/libexec")


def install_from_debian(package: str) -> None:
    """Does nothing but for root, and on Debian."""
    if os.geteuid() == 0 and find("apt-get"):
        quiet = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        subprocess.call(["apt-get", "-qq", "update"], env=quiet)
        subprocess.call(["apt-get", "-qq", "install", package], env=quiet)


def debian_program(program: str, package: str) -> str:
    """The path of a program, which root first installs if it is missing."""
    if not find(program):
        install_from_debian(package)
    path = find(program)
    if not path:
        raise Unavailable(f"{program} is missing: apt install {package}")
    return path


def conda_programs(package: str) -> Path:
    """The folder of a conda-forge package's programs, which is installed once."""
    prefix = CACHE / "conda" / package.replace("=", "-")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "finished").exists():
            tool = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
            if not tool:
                raise Unavailable(f"{package} comes from conda-forge: install micromamba")
            print(f"installing {package} into {prefix}", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            create = [tool, "create", "--yes", "--quiet", "--prefix", str(prefix)]
            if subprocess.call([*create, "--override-channels", "-c", "conda-forge", package]):
                raise Unavailable(f"installing {package} needs conda-forge")
            (prefix / "finished").touch()
    return prefix / "bin"


@contextmanager
def brought(variable: str, example: str) -> Iterator[dict[str, str]]:
    """A server that the user runs, and names in `variable`."""
    if not os.environ.get(variable):
        raise NotBrought(f"no server is named: set {variable}, as in {example}")
    yield {}


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def scratch(name: str) -> Iterator[Path]:
    with TemporaryDirectory(prefix=f"datax-arrow-{name}-") as folder:
        yield Path(folder)


def without_root(folder: Path) -> dict[str, Any]:
    """Hands `folder` to an ordinary user, and returns how to start a program as that one."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    for path in [folder, *folder.iterdir()]:
        os.chown(path, nobody.pw_uid, nobody.pw_gid)
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def run(command: Sequence[str | Path], folder: Path, **options: Any) -> None:
    done = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, check=False, **options
    )
    if done.returncode:
        raise Unavailable(f"{command[0]} failed:\n{done.stdout}{done.stderr}")


@contextmanager
def serving(
    command: Sequence[str | Path],
    folder: Path,
    is_ready: Callable[[], bool],
    stop: signal.Signals = signal.SIGKILL,
    **options: Any,
) -> Iterator[None]:
    """Runs a server. Its data is about to be deleted, so by default it is simply killed."""
    log = folder / "log"
    with log.open("ab") as output:
        server = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options
        )
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not is_ready():
            if server.poll() is not None or time.monotonic() > deadline:
                raise Unavailable(f"{command[0]} did not start:\n{log.read_text()}")
            time.sleep(0.1)
        yield
    finally:
        server.send_signal(stop)
        server.wait()
