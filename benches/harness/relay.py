"""Makes a server on loopback seem far away: `python relay.py LISTEN_PORT SERVER_PORT`.

Each connection has the delay, and a limit on its own speed.
"""

import socket
import sys
import time
from contextlib import suppress
from queue import Queue
from threading import Thread

HOST = "127.0.0.1"
ROUND_TRIP_S = 0.030
BYTES_PER_S = 80e6
PACKET_BYTES = 1 << 18
# More than are under way at full speed, so that only the limit above holds a sender back.
PACKETS_UNDER_WAY = 64

Link = Queue[tuple[float, bytes]]


def _receive(source: socket.socket, link: Link) -> None:
    sent_at = 0.0
    with suppress(OSError):
        while packet := source.recv(PACKET_BYTES):
            sent_at = max(sent_at, time.monotonic()) + len(packet) / BYTES_PER_S
            link.put((sent_at + ROUND_TRIP_S / 2, packet))
    link.put((time.monotonic() + ROUND_TRIP_S / 2, b""))


def _deliver(link: Link, source: socket.socket, target: socket.socket) -> None:
    """If the target has gone, the source is cut off, and what it has sent is dropped."""
    while True:
        due, packet = link.get()
        if (early := due - time.monotonic()) > 0:
            time.sleep(early)
        if not packet:
            break
        try:
            target.sendall(packet)
        except OSError:
            with suppress(OSError):
                source.shutdown(socket.SHUT_RDWR)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _serve(client: socket.socket, server_port: int) -> None:
    time.sleep(ROUND_TRIP_S)  # TCP's handshake.
    with client, socket.create_connection((HOST, server_port)) as server:
        threads = []
        for source, target in ((client, server), (server, client)):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link = Link(PACKETS_UNDER_WAY)
            threads.append(Thread(target=_receive, args=(source, link)))
            threads.append(Thread(target=_deliver, args=(link, source, target)))
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()


def _listen(port: int, server_port: int) -> None:
    with socket.create_server((HOST, port), backlog=1024) as listener:
        while True:
            Thread(target=_serve, args=(listener.accept()[0], server_port)).start()


if __name__ == "__main__":
    _listen(int(sys.argv[1]), int(sys.argv[2]))
