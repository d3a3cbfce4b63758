"""Serves chDB on a loopback port, with as much of ClickHouse's HTTP interface as the tests use."""

import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from chdb.session import Session

SESSION, TURN = Session("data"), threading.Lock()


def run(parameters: dict[str, str], body: bytes) -> bytes:
    SESSION.query(f"USE {parameters.pop('database', 'default')}")
    form, insert = parameters.pop("default_format", "TabSeparated"), parameters.pop("query", "")
    for name, value in parameters.items():
        SESSION.query(f"SET {name} = '{value}'")
    if insert:
        Path("rows").write_bytes(body)
        statement = insert.replace(" FORMAT ", " FROM INFILE 'rows' FORMAT ")
    else:
        statement = body.decode()
    result = SESSION.query(statement, form)
    return bytes(result.bytes()) if result else b""


class Front(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        try:
            with TURN:
                status, reply = 200, run(dict(parse_qsl(urlsplit(self.path).query)), body)
        except RuntimeError as error:
            status, reply = 500, str(error).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Front).serve_forever()
