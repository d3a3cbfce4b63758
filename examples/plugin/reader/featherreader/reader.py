"""A reader of Arrow files, with a task for each. docs/plugins.md explains the steps."""

import glob
import json
import os
import sys
from collections.abc import Iterable

import pyarrow as pa


def find(pattern: str) -> list[str]:
    return sorted(glob.glob(pattern)) or sys.exit(f"no file matches {pattern}")


def send(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    with pa.ipc.new_stream(sys.stdout.buffer, schema) as stream:
        for batch in batches:
            stream.write_batch(batch)


def main() -> None:
    request = json.loads(sys.stdin.buffer.readline())
    pattern = request["parameter"]["path"]
    if request["step"] == "schema":
        send(pa.ipc.open_file(find(pattern)[0]).schema, [])
    elif request["step"] == "split":
        splits = [{"part": it, "label": it, "size": os.path.getsize(it)} for it in find(pattern)]
        print(json.dumps({"splits": splits}))
    elif request["step"] == "read":
        file = pa.ipc.open_file(request["part"])
        send(file.schema, map(file.get_batch, range(file.num_record_batches)))


if __name__ == "__main__":
    main()
