"""The harness's own PostgreSQL and MariaDB, on loopback and sized to hold lineitem in memory.

Contenders log in over TCP as an unprivileged user. Administration goes through sockets in the
servers' private folders. Flushing is off, so that the disk stays out of the timings.
"""

import atexit
import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from .base import ENV, WORK, HarnessError, call

HOST = "127.0.0.1"
USER = PASSWORD = "peers"
# The one database whose changes MariaDB logs, so that the other workloads do not pay for that.
LOGGED = "logged"

# Holds the servers that are started as for the tests.
RUNNING = ExitStack()
atexit.register(RUNNING.close)


def _account(name: str) -> str | None:
    """The system account a server runs under; neither should run as root."""
    return name if os.geteuid() == 0 else None


def _private_folder(folder: Path, account: str | None) -> None:
    folder.mkdir(mode=0o700, exist_ok=True)
    if account:
        shutil.chown(folder, account)


def _succeeds(*argv: str | Path, user: str | None = None) -> bool:
    try:
        call(*argv, user=user)
    except HarnessError:
        return False
    return True


class _Listener:
    started = False  # by this run, which must stop it again

    @cached_property
    def port(self) -> int:
        """A free one, so that harnesses with different work folders never meet."""
        with socket.create_server((HOST, 0)) as probe:
            return int(probe.getsockname()[1])


class Postgres(_Listener):
    folder = WORK / "postgres"
    data = folder / "data"
    account = _account("postgres")
    settings = (
        f"listen_addresses={HOST}",
        f"unix_socket_directories={folder}",
        "shared_buffers=4GB",
        "maintenance_work_mem=512MB",
        "wal_buffers=64MB",
        "max_wal_size=8GB",
        "checkpoint_timeout=1h",
        "fsync=off",
        "synchronous_commit=off",
        "full_page_writes=off",
        "autovacuum=off",
        "jit=off",
        "wal_level=logical",
        # A subscription that is enabled starts at once.
        "wal_retrieve_retry_interval=10ms",
    )

    @cached_property
    def programs(self) -> Path:
        return Path(call("pg_config", "--bindir"))

    def url(self, database: str, port: int | None = None) -> str:
        return f"postgresql://{USER}:{PASSWORD}@{HOST}:{port or self.port}/{database}"

    def jdbc(self, database: str) -> str:
        return f"jdbc:postgresql://{HOST}:{self.port}/{database}"

    def client(self, database: str, sql: str | None) -> list[str]:
        """Without `sql`, it runs what it reads."""
        command = [str(self.programs / "psql"), "-XAtq", "-F\t", self.url(database)]
        return [*command, "-c", sql] if sql else command

    def query(self, database: str, sql: str) -> str:
        return call(*self.client(database, sql))

    def admin_client(self, database: str) -> list[str]:
        where = ("-h", str(self.folder), "-p", str(self.port), "-U", "postgres", "-d", database)
        return [str(self.programs / "psql"), "-XAtq", *where]

    def admin(self, sql: str, database: str = "postgres") -> str:
        return call(*self.admin_client(database), "-c", sql)

    def running(self) -> bool:
        return _succeeds(self.programs / "pg_ctl", "status", "-D", self.data, user=self.account)

    def start(self) -> None:
        if self.started:
            return
        self.stop()  # One that a killed run left listens on another port.
        self.started = True
        _private_folder(self.folder, self.account)
        if not self.data.exists():
            call(
                self.programs / "initdb",
                *("-D", self.data, "-U", "postgres", "-E", "UTF8", "--locale=C", "--no-sync"),
                *("--auth-local=trust", "--auth-host=scram-sha-256"),
                user=self.account,
            )
        options = " ".join(f"-c '{setting}'" for setting in (*self.settings, f"port={self.port}"))
        call(
            self.programs / "pg_ctl",
            *("start", "-w", "-D", self.data, "-l", self.folder / "log", "-o", options),
            user=self.account,
        )
        if not self.admin(f"SELECT 1 FROM pg_roles WHERE rolname = '{USER}'"):
            self.admin(f"CREATE ROLE {USER} LOGIN PASSWORD '{PASSWORD}'")

    def stop(self) -> None:
        if self.running():
            call(self.programs / "pg_ctl", "stop", "-w", "-D", self.data, user=self.account)

    def recreate(self, database: str) -> None:
        self.admin(f"DROP DATABASE IF EXISTS {database}")
        self.admin(f"CREATE DATABASE {database} OWNER {USER}")
        self.admin("CREATE EXTENSION pg_prewarm", database)

    def warm(self, database: str) -> None:
        self.admin("SELECT pg_prewarm('lineitem'), pg_prewarm('lineitem_pkey')", database)

    def empty_target(self, database: str) -> None:
        self.query(database, "TRUNCATE target")
        self.admin("CHECKPOINT")


class MariaDB(_Listener):
    folder = WORK / "mariadb"
    data = folder / "data"
    socket = folder / "socket"
    pid_file = folder / "pid"
    account = _account("mysql")
    settings = (
        f"--bind-address={HOST}",
        f"--socket={socket}",
        f"--pid-file={pid_file}",
        f"--log-error={folder / 'log'}",
        "--skip-name-resolve",
        "--log-bin=log",
        f"--binlog-do-db={LOGGED}",
        "--binlog-format=ROW",
        "--binlog-row-metadata=FULL",
        "--server-id=1",
        "--character-set-server=utf8mb4",
        "--local-infile=1",
        "--max-allowed-packet=256M",
        "--net-write-timeout=600",
        "--innodb-buffer-pool-size=4G",
        "--innodb-log-file-size=2G",
        "--innodb-log-buffer-size=64M",
        "--innodb-flush-log-at-trx-commit=0",
        "--innodb-doublewrite=0",
    )
    _local = ("--no-defaults", "--protocol=socket", f"--socket={socket}", "--user=root")

    def url(self, database: str, port: int | None = None) -> str:
        return f"mysql://{USER}:{PASSWORD}@{HOST}:{port or self.port}/{database}"

    def jdbc(self, database: str) -> str:
        return f"jdbc:mysql://{HOST}:{self.port}/{database}?useSSL=false&characterEncoding=utf8"

    def client(self, database: str, sql: str | None) -> list[str]:
        return [
            *("mariadb", "--no-defaults", "--protocol=tcp", f"--host={HOST}"),
            *(f"--port={self.port}", f"--user={USER}", f"--password={PASSWORD}", "--skip-ssl"),
            *("--default-character-set=utf8mb4", "--local-infile", "--quick", "--batch", "--raw"),
            *("--skip-column-names", *([f"--execute={sql}"] if sql else []), database),
        ]

    def query(self, database: str, sql: str) -> str:
        return call(*self.client(database, sql))

    def admin(self, sql: str) -> str:
        return call("mariadb", *self._local, "--batch", "--skip-column-names", f"--execute={sql}")

    def running(self) -> bool:
        return _succeeds("mariadb-admin", *self._local, "ping")

    def start(self) -> None:
        if self.started:
            return
        self.stop()  # One that a killed run left listens on another port.
        self.started = True
        _private_folder(self.folder, self.account)
        common = ["--no-defaults", f"--datadir={self.data}"]
        if self.account:
            common.append(f"--user={self.account}")
        if not self.data.exists():
            flags = ("--skip-test-db", "--skip-name-resolve")
            call("mariadb-install-db", *common, *flags, "--auth-root-authentication-method=normal")
        program = shutil.which("mariadbd") or "/usr/sbin/mariadbd"
        server = subprocess.Popen(
            [program, *common, *self.settings, f"--port={self.port}"],
            cwd=WORK,
            env=ENV,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        deadline = time.monotonic() + 120
        while not self.running():
            if server.poll() is not None or time.monotonic() > deadline:
                server.terminate()
                raise HarnessError(f"MariaDB did not start; see {self.folder / 'log'}")
            time.sleep(0.2)
        self.admin(
            "DELETE FROM mysql.global_priv WHERE User = 'root' AND Host <> 'localhost';"
            "FLUSH PRIVILEGES;"
            f"CREATE USER IF NOT EXISTS {USER}@'{HOST}' IDENTIFIED BY '{PASSWORD}'"
        )

    def stop(self) -> None:
        if self.running():
            call("mariadb-admin", *self._local, "shutdown")

    def recreate(self, database: str) -> None:
        self.admin(
            f"CREATE OR REPLACE DATABASE {database}; GRANT ALL ON {database}.* TO {USER}@'{HOST}'"
        )

    def warm(self, database: str) -> None:
        self.query(database, "SELECT count(*) FROM lineitem")

    def empty_target(self, database: str) -> None:
        self.query(database, "TRUNCATE target")


POSTGRES = Postgres()
MARIADB = MariaDB()
SERVERS = (POSTGRES, MARIADB)
Server = Postgres | MariaDB
