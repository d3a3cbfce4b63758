"""Airflow's connections, as URLs, parameters and variables."""

from __future__ import annotations

import json
from collections.abc import Mapping
from urllib.parse import quote, urlencode

from airflow.sdk import Connection

from .. import Error

SCHEMES = {
    "clickhouse": "clickhouse",
    "mssql": "sqlserver",
    "mysql": "mysql",
    "oracle": "oracle",
    "postgres": "postgresql",
    "sqlite": "sqlite",
}
# By the type of connection, the property or parameter that each extra becomes.
# One without a name only concerns Airflow's own client.
EXTRAS: dict[str, dict[str, str]] = {
    "aws": {
        "aws_session_token": "sessionToken",
        "endpoint_url": "endpoint",
        "region_name": "region",
    },
    "ftp": {},
    "mysql": {"charset": "", "client": "", "cursor": "", "local_infile": ""}
    | {"ssl_mode": "sslMode", "unix_socket": "socket"}
    | {"ssl.ca": "sslCa", "ssl.cert": "sslCert", "ssl.key": "sslKey"},
    "oracle": {"service_name": ""},
    "postgres": {"client_encoding": "", "cursor": ""}
    | {name: name for name in ("application_name", "connect_timeout", "options")}
    | {name: name for name in ("sslcert", "sslkey", "sslmode", "sslrootcert")},
    "sftp": {"key_file": "keyFile", "private_key_passphrase": "passphrase"},
}


def end(connection: Connection, name: str) -> tuple[str, dict[str, object]]:
    """The source or the target of `copy`, and the parameters of its plugin."""
    kind, extras = connection.conn_type, _extras(connection)
    if kind in SCHEMES:
        login = quote(connection.login or "", safe="")
        if connection.password:
            login += ":" + quote(connection.password, safe="")
        return _url(connection, f"{login}@" if login else "", {"table": name} if name else {}), {}
    if kind == "aws":
        storage = {"accessId": connection.login, "accessKey": connection.password, **extras}
    elif kind in ("ftp", "sftp"):
        storage = {"password": connection.password, **extras}
        user = quote(connection.login or "", safe="")
        name = f"{kind}://{user}@{_server(connection)}/{name.removeprefix('/')}"
    else:
        kinds = ", ".join(sorted({*SCHEMES, *EXTRAS}))
        raise Error(f"the connection {connection.conn_id} is of the type {kind}", f"use {kinds}")
    return name, {f"storage.{key}": value for key, value in storage.items() if value}


def variables(name: str, connection: Connection) -> dict[str, str]:
    values = {
        "host": connection.host,
        "port": connection.port,
        "database": connection.schema,
        "username": connection.login,
        "password": connection.password,
    }
    if connection.conn_type in ("mysql", "postgres", "sqlite"):
        values["jdbcUrl"] = "jdbc:" + _url(connection, "", {})
    return {f"{name}_{key}": _escaped(str(value)) for key, value in values.items() if value}


def _escaped(text: str) -> str:
    """Variables are put in before the JSON is parsed, whose strings may have either quote."""
    return json.dumps(text)[1:-1].replace("$", r"\u0024").replace("'", r"\u0027")


def _url(connection: Connection, login: str, properties: Mapping[str, object]) -> str:
    query = urlencode({**_extras(connection), **properties}, quote_via=quote)
    if connection.conn_type == "sqlite":
        place = connection.host
    else:
        database = connection.extra_dejson.get("service_name") or connection.schema or ""
        place = f"{login}{_server(connection)}/{quote(database, safe='')}"
    return f"{SCHEMES[connection.conn_type]}://{place}" + (f"?{query}" if query else "")


def _server(connection: Connection) -> str:
    host = connection.host or ""
    host = f"[{host.strip('[]')}]" if ":" in host else quote(host, safe="")
    return f"{host}:{connection.port}" if connection.port else host


def _extras(connection: Connection) -> dict[str, object]:
    """An extra that was passed over could mean another identity, or no encryption."""
    given: dict[str, object] = {}
    for key, value in connection.extra_dejson.items():
        members = value.items() if isinstance(value, dict) else None
        given |= {key: value} if members is None else {f"{key}.{k}": v for k, v in members}
    names = EXTRAS.get(connection.conn_type, {})
    if unknown := sorted(given.keys() - names.keys()):
        raise Error(
            f"{connection.conn_id} has extras that cannot be used: {', '.join(unknown)}",
            "make a connection without them, and set what they stand for in `options`",
        )
    return {names[key]: value for key, value in given.items() if names[key]}
