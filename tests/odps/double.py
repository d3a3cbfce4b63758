"""`Service` over HTTP on the loopback interface, with signatures checked and faults on demand."""

import base64
import hmac
import json
import threading
import traceback
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, unquote

from .service import Refusal, Request, Response, Service

ACCESS_ID, ACCESS_KEY = "test-id", "k3y-of-the-double"

# It stands in for one answer, and is given the means to make the true one.
Fault = Callable[[Request, Callable[[Request], Response]], Response]


class Double(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.service = Service(f"127.0.0.1:{self.server_port}")
        self.lock = threading.Lock()
        # Both by the name of the method of `Service`.
        self.faults: dict[str, list[Fault]] = defaultdict(list)
        self.requests: dict[str, list[Request]] = defaultdict(list)
        # Requests that it could not make sense of, which fail the test.
        self.surprises: list[str] = []

    def answer(self, request: Request) -> Response:
        try:
            _check_signature(request)
            name = self.service.route(request)
            with self.lock:
                self.requests[name].append(request)
                honest: Callable[[Request], Response] = getattr(self.service, name)
                faults = self.faults[name]
                return faults.pop(0)(request, honest) if faults else honest(request)
        except Refusal as refusal:
            body = json.dumps({"Code": refusal.code, "Message": refusal.message})
            return Response(body.encode(), status=refusal.status)
        except Exception:
            self.surprises.append(traceback.format_exc())
            return Response(status=400)


class Handler(BaseHTTPRequestHandler):
    server: Double

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        headers = {name.lower(): value for name, value in self.headers.items()}
        # A client may be killed at any time.
        with suppress(ConnectionError, ValueError):
            arguments = dict(parse_qsl(query, keep_blank_values=True))
            request = Request(self.command, unquote(path), arguments, headers, self._body())
            response = self.server.answer(request)
            self.send_response(response.status)
            usual = {"Content-Length": str(len(response.body)), "x-odps-request-id": "1"}
            for name, value in (usual | response.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(response.body)

    do_POST = do_PUT = do_GET

    def _body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are kept in `Double.requests` instead."""


def _check_signature(request: Request) -> None:
    headers = request.headers
    pairs = (f"{key}={value}" if value else key for key, value in sorted(request.query.items()))
    lines = [
        request.method,
        *(headers.get(name, "") for name in ("content-md5", "content-type", "date")),
        *(f"{name}:{headers[name]}" for name in sorted(headers) if name.startswith("x-odps-")),
        f"{request.path.removeprefix('/api')}?{'&'.join(pairs)}".removesuffix("?"),
    ]
    digest = hmac.digest(ACCESS_KEY.encode(), "\n".join(lines).encode(), "sha1")
    if headers.get("authorization") != f"ODPS {ACCESS_ID}:{base64.b64encode(digest).decode()}":
        # As careless as a server could be.
        token = headers.get("authorization-sts-token")
        raise Refusal(403, "SignatureNotMatch", f"The signature is wrong; the token is {token}")


def honestly(request: Request, honest: Callable[[Request], Response]) -> Response:
    return honest(request)


def unavailable(request: Request, honest: Callable[[Request], Response]) -> Response:
    raise Refusal(503, "ServiceUnavailable", "Try again later.")


def forbidden(request: Request, honest: Callable[[Request], Response]) -> Response:
    raise Refusal(403, "NoPermission", "The account may not do this.")


def reply_lost(request: Request, honest: Callable[[Request], Response]) -> Response:
    honest(request)
    raise Refusal(504, "GatewayTimeout", "The server did not answer in time.")


def cut(request: Request, honest: Callable[[Request], Response]) -> Response:
    body = honest(request).body
    return Response(body[: len(body) // 2], {"Content-Length": str(len(body))})


def damaged(request: Request, honest: Callable[[Request], Response]) -> Response:
    body = bytearray(honest(request).body)
    body[len(body) // 2] ^= 1
    return Response(bytes(body))


def short(request: Request, honest: Callable[[Request], Response]) -> Response:
    """A flawless stream that lacks its last row."""
    start, count = map(int, request.query["rowrange"].strip("()").split(","))
    request.query["rowrange"] = f"({start},{count - 1})"
    return honest(request)
