"""Runs a MySQL or MariaDB server for the tests, in a temporary folder and on a loopback port."""

import getpass
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from .install import Unavailable

USER, PASSWORD = "tester", "tester-password"
# New York's rules, spelt out. A zone with a repeated hour shows faults that UTC would hide.
ZONE = "EST5EDT,M3.2.0,M11.1.0"
PATIENCE_SECONDS = 180


def find(program: str) -> str | None:
    """Servers are installed outside an ordinary user's PATH."""
    return shutil.which(program) or shutil.which(program, path="/usr/sbin:/usr/libexec")


def debian_program(program: str, package: str) -> str:
    """The path of a program, which root first installs if it is missing."""
    if not find(program) and os.geteuid() == 0 and find("apt-get"):
        quiet = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        subprocess.call(["apt-get", "-qq", "update"], env=quiet)
        subprocess.call(["apt-get", "-qq", "install", package], env=quiet)
    path = find(program)
    if not path:
        raise Unavailable(f"{program} is missing: apt install {package}")
    return path


def _run(command: Sequence[str], folder: Path) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise Unavailable(f"{command[0]} failed:\n{done.stdout}{done.stderr}")


def _make_certificates(folder: Path) -> None:
    """The server's certificate names 127.0.0.1 alone. `stranger.pem` has signed nothing."""
    new = [debian_program("openssl", "openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1"]
    signed += ["-addext", "basicConstraints=critical,CA:FALSE"]
    for name, more in [("ca", []), ("stranger", []), ("server", signed)]:
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        _run([*new, "-subj", f"/CN={name}", *files, *more], folder)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _wait_until_ready(server: "subprocess.Popen[bytes]", port: int, log: Path) -> None:
    login = ["mariadb", "--no-defaults", "-h127.0.0.1", f"-P{port}", f"-u{USER}", "-eDO 1"]
    environment = os.environ | {"MYSQL_PWD": PASSWORD}
    deadline = time.monotonic() + PATIENCE_SECONDS
    while subprocess.call(login, env=environment, stderr=subprocess.DEVNULL):
        if server.poll() is not None or time.monotonic() > deadline:
            raise Unavailable(f"the server did not start:\n{log.read_text()}")
        time.sleep(0.1)


@contextmanager
def serve(name: str, initialise: Sequence[str], start: Sequence[str]) -> Iterator[dict[str, str]]:
    """Yield `TEST_<name>`, the server's URL, and `TEST_<name>_FOLDER`, with its certificates."""
    debian_program("mariadb", "mariadb-client")
    with TemporaryDirectory(prefix=f"datax-arrow-{name.lower()}-") as temporary:
        folder, port = Path(temporary), _free_port()
        place = [f"--user={getpass.getuser()}", f"--datadir={folder}/data"]
        _make_certificates(folder)
        _run([*initialise, *place], folder)
        (folder / "init.sql").write_text(
            f"CREATE USER {USER}@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n"
            f"GRANT ALL ON *.* TO {USER}@'127.0.0.1' WITH GRANT OPTION;\n"
        )
        options = [
            "--bind-address=127.0.0.1",
            f"--port={port}",
            f"--socket={folder}/socket",
            f"--init-file={folder}/init.sql",
            f"--ssl-cert={folder}/server.pem",
            f"--ssl-key={folder}/server.key",
            "--character-set-server=utf8mb4",
            "--innodb-flush-log-at-trx-commit=0",
            "--max-allowed-packet=32M",
            "--max-connections=500",
            "--net-write-timeout=2",
            "--skip-name-resolve",
        ]
        with (folder / "log").open("wb") as log:
            environment = os.environ | {"TZ": ZONE}
            command = [*start, *place, *options]
            server = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        try:
            _wait_until_ready(server, port, folder / "log")
            yield {
                f"TEST_{name}": f"mysql://{USER}:{PASSWORD}@127.0.0.1:{port}",
                f"TEST_{name}_FOLDER": str(folder),
            }
        finally:
            # Its data is about to be deleted, so there is nothing to shut down for.
            server.kill()
            server.wait()
