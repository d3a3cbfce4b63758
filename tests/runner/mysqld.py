"""Runs a MySQL or MariaDB server for the tests, in a temporary folder and on a loopback port."""

import getpass
import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .servers import debian_program, free_port, run, scratch, serving

USER, PASSWORD = "tester", "tester-password"
# New York's rules, spelt out. A zone with a repeated hour shows faults that UTC would hide.
ZONE = "EST5EDT,M3.2.0,M11.1.0"


def _make_certificates(folder: Path) -> None:
    """The server's certificate names 127.0.0.1 alone. `stranger.pem` has signed nothing."""
    new = [debian_program("openssl", "openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1"]
    signed += ["-addext", "basicConstraints=critical,CA:FALSE"]
    for name, more in [("ca", []), ("stranger", []), ("server", signed)]:
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        run([*new, "-subj", f"/CN={name}", *files, *more], folder)


def _takes_logins(port: int) -> bool:
    login = ["mariadb", "--no-defaults", "-h127.0.0.1", f"-P{port}", f"-u{USER}", "-eDO 1"]
    environment = os.environ | {"MYSQL_PWD": PASSWORD}
    return subprocess.call(login, env=environment, stderr=subprocess.DEVNULL) == 0


@contextmanager
def serve(name: str, initialise: Sequence[str], start: Sequence[str]) -> Iterator[dict[str, str]]:
    """Yield `TEST_<name>`, the server's URL, and `TEST_<name>_FOLDER`, with its certificates."""
    debian_program("mariadb", "mariadb-client")
    with scratch(name.lower()) as folder:
        port = free_port()
        place = [f"--user={getpass.getuser()}", f"--datadir={folder}/data"]
        _make_certificates(folder)
        run([*initialise, *place], folder)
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
            "--binlog-format=ROW",
            "--binlog-row-metadata=FULL",
            "--log-bin=log",
            "--log-bin-trust-function-creators=1",
            "--server-id=1",
            "--sync-binlog=0",
            "--character-set-server=utf8mb4",
            "--innodb-flush-log-at-trx-commit=0",
            "--max-allowed-packet=32M",
            "--max-connections=500",
            "--net-write-timeout=2",
            "--skip-name-resolve",
        ]
        command, environment = [*start, *place, *options], os.environ | {"TZ": ZONE}
        with serving(command, folder, lambda: _takes_logins(port), env=environment):
            yield {
                f"TEST_{name}": f"mysql://{USER}:{PASSWORD}@127.0.0.1:{port}",
                f"TEST_{name}_FOLDER": str(folder),
            }
