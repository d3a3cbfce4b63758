//! A server's Unix socket, for code that is written for TCP.

use std::io;
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

/// To the system both are stream sockets, so all works on the result but TCP's own options.
pub fn connect(path: &str) -> io::Result<TcpStream> {
    UnixStream::connect(path).map(|socket| OwnedFd::from(socket).into())
}
