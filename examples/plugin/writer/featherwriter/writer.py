"""A writer of Arrow files, which stay hidden until the commit. docs/plugins.md explains it."""

import json
import os
import sys
from pathlib import Path
from typing import Any

import pyarrow as pa


def reply(message: dict[str, Any]) -> None:
    print(json.dumps(message), flush=True)


def hidden(folder: Path, attempt: str) -> Path:
    return folder / f".{attempt}.staged"


def write(folder: Path, attempt: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    batches, records = pa.ipc.open_stream(sys.stdin.buffer), 0
    with pa.OSFile(str(hidden(folder, attempt)), "wb") as file:
        with pa.ipc.new_file(file, batches.schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
                records += batch.num_rows
                reply({})
        if not sys.stdin.buffer.readline():
            sys.exit("the job has gone before the last row")
        os.fsync(file.fileno())
        size = file.tell()
    path = str(folder / f"{attempt}.arrow")
    reply({"receipt": {"path": path, "records": records, "bytes": size}})


def commit(folder: Path, attempts: list[dict[str, Any]]) -> None:
    for each in attempts:
        # After a crash this runs again, and finds some of them in place.
        if not os.path.exists(each["receipt"]["path"]):
            hidden(folder, each["attempt"]).rename(each["receipt"]["path"])
    reply({"files": [each["receipt"] for each in attempts]})


def main() -> None:
    request = json.loads(sys.stdin.buffer.readline())
    folder = Path(request["parameter"]["path"])
    if request["step"] == "write":
        write(folder, request["attempt"])
    elif request["step"] == "commit":
        commit(folder, request["attempts"])
    elif request["step"] == "abort":
        for each in request["attempts"]:
            hidden(folder, each["attempt"]).unlink(missing_ok=True)


if __name__ == "__main__":
    main()
