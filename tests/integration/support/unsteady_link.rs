//! Relays on loopback that make all of a test's server slow, or take it away for a while.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

const OUTAGE: Duration = Duration::from_secs(7);
const BYTES_BEFORE_OUTAGE: usize = 1 << 20;
const CHUNK_BYTES: usize = 16 << 10;

/// Gives a port that leads to `port`. After a megabyte, it hangs up on everyone for some seconds.
pub fn link_with_outage(port: u16) -> u16 {
    let (passed, began) = (AtomicUsize::new(0), OnceLock::new());
    relay(port, move |bytes| {
        passed.fetch_add(bytes, Ordering::Relaxed) < BYTES_BEFORE_OUTAGE
            || began.get_or_init(Instant::now).elapsed() > OUTAGE
    })
}

/// The same for a link that carries under a megabyte a second.
pub fn slow_link(port: u16) -> u16 {
    relay(port, |_| {
        thread::sleep(Duration::from_millis(20));
        true
    })
}

/// The same for a link that hangs up on whoever next sends something, each time that `cut` is set.
pub fn link_with_switch(port: u16, cut: Arc<AtomicBool>) -> u16 {
    relay(port, move |_| !cut.swap(false, Ordering::Relaxed))
}

/// `passes` hears how many bytes have come, and says whether they go on.
fn relay(port: u16, passes: impl Fn(usize) -> bool + Send + Sync + 'static) -> u16 {
    let (listener, passes) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(passes));
    let own_port = listener.local_addr().unwrap().port();
    let serve = move |client: TcpStream| {
        let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
        let copy = |mut from: &TcpStream, mut to: &TcpStream| {
            let mut buffer = [0; CHUNK_BYTES];
            to.set_nodelay(true).unwrap();
            while let Ok(length @ 1..) = from.read(&mut buffer)
                && passes(length)
                && to.write_all(&buffer[..length]).is_ok()
            {}
            let _ = (client.shutdown(Shutdown::Both), server.shutdown(Shutdown::Both));
        };
        thread::scope(|scope| {
            scope.spawn(|| copy(&client, &server));
            copy(&server, &client);
        });
    };
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let serve = serve.clone();
            thread::spawn(move || serve(client));
        }
    });
    own_port
}
