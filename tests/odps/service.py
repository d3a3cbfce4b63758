"""What the double knows of MaxCompute: tables, tunnel sessions and two SQL statements."""

import json
import re
import uuid
import zlib
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree
from xml.sax.saxutils import escape, quoteattr

import pyarrow as pa

from . import wire

PROJECT = "shop"
SCHEMA_SYNTAX = "odps.namespace.schema"
PAGE = 2
FIELD_BYTES = 1000
STATEMENT = re.compile(
    rf"(ALTER|TRUNCATE) TABLE {PROJECT}\.(?:(\w+)\.)?`(\w+)`"
    r"(?: ADD IF NOT EXISTS)?(?: PARTITION \((.*)\))?;"
)

# A name, MaxCompute's type, and the Arrow type that the tunnel has for it.
Column = tuple[str, str, Any]


class Refusal(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        self.status, self.code, self.message = status, code, message


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str]
    body: bytes


@dataclass
class Response:
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    status: int = 200


@dataclass
class Table:
    columns: list[Column]
    levels: dict[str, str] = field(default_factory=dict)
    not_null: tuple[str, ...] = ()
    is_transactional: bool = False
    # By `a=1,b=2`, or by the empty text for a table without partitions.
    rows: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.schema = pa.schema([(name, arrow) for name, _, arrow in self.columns])
        if not self.levels:
            self.fill()

    def fill(self, partition: str = "", **columns: Any) -> None:
        self.rows[partition] = (
            pa.table(columns, self.schema) if columns else self.schema.empty_table()
        )

    def describe(self) -> dict[str, Any]:
        columns = [
            {"name": name, "type": type_name, "isNullable": name not in self.not_null}
            for name, type_name, _ in self.columns
        ]
        levels = [{"name": name, "type": type_name} for name, type_name in self.levels.items()]
        return {"columns": columns, "partitionKeys": levels}


@dataclass
class Session:
    table: Table
    partition: str
    snapshot: Any
    overwrites: bool
    status: str = "normal"
    blocks: dict[int, Any] = field(default_factory=dict)


class Service:
    """Each public method answers one kind of request, and `route` names it."""

    def __init__(self, address: str) -> None:
        self.address = address
        self.tables: dict[str, Table] = {}
        self.sessions: dict[str, Session] = {}
        self.statements: list[str] = []
        self.has_schemas = False

    @staticmethod
    def route(request: Request) -> str:
        routes = [
            ("GET", "/api/tenants", "", "tenant"),
            ("GET", "/api/projects/P/tunnel", "service", "find_tunnel"),
            ("GET", "/api/projects/P/tables/N", "partitions", "list_partitions"),
            ("GET", "/api/projects/P/tables/N", "partition", "find_partition"),
            ("GET", "/api/projects/P/tables/N", "", "describe"),
            ("POST", "/api/projects/P/instances", "", "run_sql"),
            ("GET", "/api/projects/P/instances/N", "", "instance"),
            ("POST", "/projects/P/tables/N", "downloads", "open"),
            ("POST", "/projects/P/tables/N", "uploads", "open"),
            ("GET", "/projects/P/tables/N", "rowrange", "download"),
            ("GET", "/projects/P/tables/N", "", "reload"),
            ("PUT", "/projects/P/tables/N", "blockid", "upload"),
            ("POST", "/projects/P/tables/N", "uploadid", "commit"),
        ]
        for method, path, key, name in routes:
            pattern = path.replace("P", PROJECT + "(/schemas/N)?").replace("N", r"\w+")
            is_there = re.fullmatch(pattern, request.path)
            if method == request.method and is_there and key in ("", *request.query):
                return name
        raise NotImplementedError(f"{request.method} {request.path} {request.query}")

    def tenant(self, request: Request) -> Response:
        return _json({"Tenant": {"Parameters": {SCHEMA_SYNTAX: str(self.has_schemas).lower()}}})

    def find_tunnel(self, request: Request) -> Response:
        return Response(self.address.encode())

    def describe(self, request: Request) -> Response:
        table = self._table(request)
        schema = table.describe() | {"isVirtualView": False}
        if "extended" in request.query:
            schema = {"Reserved": json.dumps({"Transactional": str(table.is_transactional)})}
        name, text = request.path.rpartition("/")[2], escape(json.dumps(schema))
        return _xml(f'<Table><Name>{name}</Name><Schema format="Json">{text}</Schema></Table>')

    def list_partitions(self, request: Request) -> Response:
        partitions, start = sorted(self._table(request).rows), int(request.query.get("marker", 0))
        marker = start + PAGE if start + PAGE < len(partitions) else ""
        page = "".join(map(_partition_xml, partitions[start : start + PAGE]))
        return _xml(f"<Partitions><Marker>{marker}</Marker>{page}</Partitions>")

    def find_partition(self, request: Request) -> Response:
        return _xml(_partition_xml(self._partition(request)))

    def run_sql(self, request: Request) -> Response:
        """Any other statement is only noted, and fails if it has the word `nonsense`."""
        statement = ElementTree.fromstring(request.body).findtext(".//Query", "")
        self.statements.append(statement)
        if known := STATEMENT.fullmatch(statement):
            verb, schema, name, values = known.groups("")
            # With schemas, a name of two parts starts with one, and not with a project.
            if bool(schema) != (self.has_schemas or SCHEMA_SYNTAX.encode() in request.body):
                raise Refusal(400, "InvalidParameter", f"Table not found: {statement}")
            name = _in_schema(schema, name)
            partition = ",".join(map("=".join, re.findall(r"`(\w+)`='([^']*)'", values)))
            if verb == "TRUNCATE" or partition not in self.tables[name].rows:
                self.tables[name].fill(partition)
        location = f"http://{self.address}{request.path}/{len(self.statements) - 1}"
        return Response(headers={"Location": location}, status=201)

    def instance(self, request: Request) -> Response:
        has_failed = "nonsense" in self.statements[int(request.path.rpartition("/")[2])]
        status, result = ("Failed", "ODPS-0130161:Parse error") if has_failed else ("Success", "")
        task = f"<Name>AnonymousSQLTask</Name><Status>{status}</Status><Result>{result}</Result>"
        tasks = f'<Tasks><Task Type="SQL">{task}</Task></Tasks>'
        response = _xml(f"<Instance><Status>Terminated</Status>{tasks}</Instance>")
        response.headers["x-odps-start-time"] = request.headers["date"]
        return response

    def open(self, request: Request) -> Response:
        table, partition, key = self._table(request), self._partition(request), uuid.uuid4().hex
        overwrites = request.query.get("overwrite") == "true"
        self.sessions[key] = Session(table, partition, table.rows[partition], overwrites)
        return self._state(key)

    def reload(self, request: Request) -> Response:
        return self._state(self._key(request))

    def download(self, request: Request) -> Response:
        rows = self._open_session(request).snapshot
        start, count = map(int, request.query["rowrange"].strip("()").split(","))
        if count < 1 or start + count > len(rows):
            raise Refusal(400, "InvalidRowRange", "The specified row range is not valid.")
        names = [it for it in rows.column_names if it in request.query["columns"].split(",")]
        body = wire.encode(rows.select(names).slice(start, count))
        if request.headers.get("accept-encoding") == "deflate":
            return Response(zlib.compress(body), {"Content-Encoding": "deflate"})
        return Response(body)

    def upload(self, request: Request) -> Response:
        session, body = self._open_session(request), request.body
        if request.headers.get("content-encoding") == "deflate":
            body = zlib.decompress(body)
        session.blocks[int(request.query["blockid"])] = wire.decode(body, session.table.schema)
        return Response()

    def commit(self, request: Request) -> Response:
        session = self._open_session(request)
        rows = session.table.rows
        old = session.table.schema.empty_table() if session.overwrites else rows[session.partition]
        rows[session.partition] = pa.concat_tables([old, *session.blocks.values()])
        session.status = "closed"
        return self._state(self._key(request))

    def _table(self, request: Request) -> Table:
        schema = request.path.partition("/schemas/")[2].partition("/")[0]
        name = _in_schema(request.query.get("curr_schema", schema), request.path.split("/")[-1])
        if name not in self.tables:
            raise Refusal(404, "NoSuchObject", f"Table not found: {name}")
        return self.tables[name]

    def _partition(self, request: Request) -> str:
        partition = request.query.get("partition", "").replace("'", "")
        if partition not in self._table(request).rows:
            raise Refusal(404, "NoSuchPartition", "The specified partition does not exist.")
        return partition

    def _key(self, request: Request) -> str:
        key = request.query.get("downloadid") or request.query["uploadid"]
        if self.sessions[key].partition != self._partition(request):
            raise ValueError("the session is another partition's")
        return key

    def _open_session(self, request: Request) -> Session:
        session = self.sessions[self._key(request)]
        if session.status != "normal":
            raise Refusal(409, "StatusConflict", f"The session is {session.status}.")
        return session

    def _state(self, key: str) -> Response:
        session = self.sessions[key]
        state = {
            "DownloadID": key,
            "UploadID": key,
            "Status": session.status,
            "RecordCount": len(session.snapshot),
            "Schema": session.table.describe(),
            "MaxFieldSize": FIELD_BYTES,
            "UploadedBlockList": [{"BlockID": number} for number in session.blocks],
        }
        return _json(state)


def _in_schema(schema: str, name: str) -> str:
    return name if schema in ("", "default") else f"{schema}.{name}"


def _json(value: Any) -> Response:
    return Response(json.dumps(value).encode(), {"Content-Type": "application/json"})


def _xml(text: str) -> Response:
    return Response(text.encode(), {"Content-Type": "application/xml; charset=utf-8"})


def _partition_xml(partition: str) -> str:
    pairs = (level.split("=") for level in partition.split(","))
    columns = "".join(f'<Column Name="{name}" Value={quoteattr(value)}/>' for name, value in pairs)
    return f"<Partition>{columns}</Partition>"
