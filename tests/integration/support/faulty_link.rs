//! A relay on loopback that breaks one connection to a test's server, and lets all others be.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Hangs up, after 100 kB in either direction.
    Cut,
    /// From the same point on, the server gets and says nothing more.
    Stall,
    /// Passes a `COMMIT` on, and hangs up in place of the reply.
    SwallowCommit,
}

const BYTES_BEFORE_FAULT: usize = 100_000;

/// Gives the port that leads to `port`. It has to be used without TLS.
pub fn faulty_link(port: u16, fault: Fault) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (own_port, has_struck) =
        (listener.local_addr().unwrap().port(), Arc::new(AtomicBool::new(false)));
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            let has_struck = has_struck.clone();
            thread::spawn(move || serve(&client, &server, fault, &has_struck));
        }
    });
    own_port
}

fn serve(client: &TcpStream, server: &TcpStream, fault: Fault, has_struck: &AtomicBool) {
    let is_broken = AtomicBool::new(false);
    let relay = |mut from: &TcpStream, mut to: &TcpStream| {
        let (mut buffer, mut passed) = (vec![0; 1 << 16], 0);
        to.set_nodelay(true).unwrap();
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let bytes = &buffer[..length];
            match (is_broken.load(Ordering::SeqCst), fault) {
                (true, Fault::Stall) => continue,
                (true, _) => break,
                (false, _) => passed += length,
            }
            let is_due = match fault {
                Fault::SwallowCommit => {
                    bytes.strip_suffix(b"\0").unwrap_or(bytes).ends_with(b"COMMIT")
                }
                Fault::Cut | Fault::Stall => passed > BYTES_BEFORE_FAULT,
            };
            if is_due && !has_struck.swap(true, Ordering::SeqCst) {
                is_broken.store(true, Ordering::SeqCst);
                if fault != Fault::SwallowCommit {
                    if fault == Fault::Cut { break } else { continue }
                }
            }
            if to.write_all(bytes).is_err() {
                break;
            }
        }
        let _ = (client.shutdown(Shutdown::Both), server.shutdown(Shutdown::Both));
    };
    thread::scope(|scope| {
        scope.spawn(|| relay(client, server));
        relay(server, client);
    });
}
