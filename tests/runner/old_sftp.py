"""An SFTP server that has only SHA-1 and CBC, and takes a password only through a prompt.

Its arguments are the address, the port and the password. It serves the current folder.
"""

import asyncio
import sys
from importlib import import_module
from typing import Any

# It is installed apart from the runner.
asyncssh: Any = import_module("asyncssh")
HOST, PORT, PASSWORD = sys.argv[1:]


class Prompting(asyncssh.SSHServer):  # type: ignore[misc]
    def kbdint_auth_supported(self) -> bool:
        return True

    def get_kbdint_challenge(self, *_: str) -> tuple[str, str, str, list[tuple[str, bool]]]:
        return "", "", "", [("Password:", False)]

    def validate_kbdint_response(self, _user: str, answers: list[str]) -> bool:
        return answers == [PASSWORD]


async def serve() -> None:
    await asyncssh.listen(
        HOST,
        int(PORT),
        server_factory=Prompting,
        server_host_keys=[asyncssh.generate_private_key("ssh-rsa")],
        kex_algs=["diffie-hellman-group14-sha1"],
        encryption_algs=["aes128-cbc"],
        mac_algs=["hmac-sha1"],
        sftp_factory=lambda channel: asyncssh.SFTPServer(channel, chroot="."),
    )
    await asyncio.Future()


asyncio.run(serve())
