"""The tunnel's framing of Arrow batches: no schema, and a CRC-32C after each chunk."""

import struct
from typing import Any

import pyarrow as pa
from odps.tunnel.checksum import Checksum

CHUNK = 4096


def _crc(data: bytes) -> bytes:
    checksum = Checksum()
    checksum.update(data)
    return struct.pack("!I", checksum.getvalue())


def encode(rows: Any) -> bytes:
    batches = (pa.concat_batches([batch]) for batch in rows.to_batches(max_chunksize=500))
    data = b"".join(batch.serialize().to_pybytes() for batch in batches)
    whole = len(data) - len(data) % CHUNK
    chunks = (data[start : start + CHUNK] for start in range(0, whole, CHUNK))
    # The last chunk is short, and has the checksum of all the data.
    framed = b"".join(chunk + _crc(chunk) for chunk in chunks) + data[whole:] + _crc(data)
    return struct.pack("!I", CHUNK) + framed


def decode(body: bytes, schema: Any) -> Any:
    size = struct.unpack("!I", body[:4])[0] + 4
    *chunks, last = (body[start : start + size] for start in range(4, len(body), size))
    data = b"".join(chunk[:-4] for chunk in [*chunks, last])
    if any(_crc(chunk[:-4]) != chunk[-4:] for chunk in chunks) or _crc(data) != last[-4:]:
        raise ValueError("a checksum is wrong")
    rows = pa.ipc.open_stream(schema.serialize().to_pybytes() + data).read_all()
    rows.validate(full=True)
    return rows
