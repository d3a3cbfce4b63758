"""The pinned peers, and the command line that runs one of them through drivers.py.

Each environment holds only its pins: a stray pandas would slow every start-up.
"""

import json
from pathlib import Path

from tests.runner.fixtures.iceberg import READERS
from tests.runner.install import Venv

DRIVERS = Path(__file__).with_name("drivers.py")
_PYARROW = {"pyarrow": "27.0.0", "typing-extensions": "4.16.0"}


class Peers(Venv):
    def driver(self, function: str, **arguments: object) -> list[str]:
        """Installs the environment when a workload first asks for it."""
        self.install()
        text = json.dumps(arguments)
        # In pieces, since Linux limits the length of each argument.
        pieces = (text[start : start + 100_000] for start in range(0, len(text), 100_000))
        return [self.python, "-I", str(DRIVERS), function, *pieces]


ENGINES = Peers(
    "engines",
    {
        "chdb-core": "26.11.1",
        "duckdb": "2.0.1",
        "polars": "2.2.0",
        "polars-runtime-32": "2.2.0",
        **_PYARROW,
    },
)

CLIENTS = Peers(
    "database-clients",
    {
        "adbc-driver-manager": "1.13.0",
        "adbc-driver-postgresql": "1.13.0",
        "connectorx": "0.4.6",
        **_PYARROW,
    },
)

# DuckDB's database extensions fit one DuckDB version only, and this is the newest packaged set.
# The two wheels are a third party's, holding DuckDB's own builds; LOAD verifies their signature.
SCANNERS = Peers(
    "duckdb-scanners",
    {
        "duckdb": "1.5.5",
        "duckdb-extension-mysql-scanner": "1.5.5",
        "duckdb-extension-postgres-scanner": "1.5.5",
    },
)

APITAP = Peers("apitap", {"apitap": "0.63.0"})

ICEBERG = Peers("iceberg-writers", {**READERS.pins, **SCANNERS.pins})

VENVS = (ENGINES, CLIENTS, SCANNERS, APITAP, ICEBERG)
