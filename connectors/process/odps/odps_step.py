"""One step of the process protocol: its request, its replies, and how it fails."""

import json
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

from odps_sdk import odps, requests, urllib3

Json = dict[str, Any]

TRY_AGAIN = 75
COMMON_KEYS = (
    "accessId accessKey securityToken accountProvider accountType odpsServer tunnelServer project "
    "table partition column isCompress maxRetryTime preSql postSql pluginTimeout dryRun"
)


class Failure(Exception):
    """An expected fault, in words for the user."""


class PassingFailure(Failure):
    """Another attempt may work."""


SERVICE_ERRORS = (odps.errors.ODPSError, requests.RequestException, urllib3.exceptions.HTTPError)


class Parameters:
    """The job's `parameter`, read as laxly as DataX does."""

    def __init__(self, given: Json) -> None:
        self.given = given

    def text(self, key: str) -> str:
        texts = self.texts(key)
        if len(texts) > 1:
            raise Failure(f"`{key}` has {len(texts)} values; give one")
        return "".join(texts)

    def needed(self, key: str) -> str:
        if text := self.text(key):
            return text
        raise Failure(f"`{key}` is empty; give it a value")

    def texts(self, key: str) -> list[str]:
        given = self.given.get(key)
        values = [it for it in (given if isinstance(given, list) else [given]) if it is not None]
        if any(isinstance(value, (dict, list)) for value in values):
            raise Failure(f"`{key}` holds an object or a nested list; write text")
        return [text for value in values if (text := str(value).strip())]

    def choice(self, key: str, *choices: str) -> str:
        """The first choice is the default."""
        text = self.text(key) or choices[0]
        for choice in choices:
            if choice.lower() == text.lower():
                return choice
        raise Failure(f"`{key}` cannot be `{text}`; write {' or '.join(choices)}")

    def flag(self, key: str) -> bool:
        return self.choice(key, "false", "true") == "true"

    def number(self, key: str, default: int, most: int) -> int:
        text = self.text(key) or str(default)
        if not (text.isdecimal() and 1 <= int(text) <= most):
            raise Failure(f"`{key}` cannot be `{text}`; write a number from 1 to {most}")
        return int(text)

    def refuse(self, key: str, remedy: str) -> None:
        if self.given.get(key) not in (None, "", [], [""]):
            raise Failure(f"`{key}` is not supported; {remedy}")

    def warn_of_others(self, own_keys: str) -> None:
        for key in sorted(self.given.keys() - f"{COMMON_KEYS} {own_keys}".split()):
            log(f"the key `{key}` is unknown, and has no effect")


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def reply(message: Json) -> None:
    print(json.dumps(message), flush=True)


def may_pass(error: BaseException) -> bool:
    if isinstance(error, (PassingFailure, TimeoutError, odps.errors.ChecksumError)):
        return True
    if isinstance(error, odps.errors.ODPSError):
        status: int = error.status_code or 0
        return status in (408, 429) or status >= 500
    lasting = (ValueError, requests.exceptions.SSLError)
    return isinstance(error, SERVICE_ERRORS) and not isinstance(error, lasting)


def describe(error: BaseException) -> str:
    cause = re.sub(r"\s+", " ", str(error)).strip()
    if isinstance(error, Failure):
        return cause
    if may_pass(error):
        remedy = "if it lasts, check `odpsServer`, `tunnelServer` and the tunnel's quota"
    elif getattr(error, "status_code", None) in (401, 403):
        remedy = "check `accessId`, `accessKey`, `securityToken` and the account's grants"
    else:
        remedy = "check `odpsServer`, `project`, `table` and `partition`"
    return f"{cause.rstrip('.')}; {remedy}"


def serve(steps: Mapping[str, Callable[[Json, Parameters], None]]) -> None:
    request = json.loads(sys.stdin.buffer.readline())
    given = request["parameter"]
    try:
        steps[request["step"]](request, Parameters(given))
    except (Failure, TimeoutError, *SERVICE_ERRORS) as error:
        message = f"{given.get('project')}.{given.get('table')}: {describe(error)}"
        # A server may quote the request.
        for key in ("securityToken", "accessKey"):
            if secret := str(given.get(key) or "").strip():
                message = message.replace(secret, "***")
        log(message)
        sys.exit(TRY_AGAIN if may_pass(error) else 1)
