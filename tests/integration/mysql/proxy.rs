//! A relay on loopback between the program and a test's server.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use crate::support::MySql;

#[derive(Default)]
pub struct Seen {
    open: usize,
    pub most_at_once: usize,
    /// All that the program has sent.
    pub requests: Vec<u8>,
}

pub struct Proxy {
    /// Without TLS, so that the requests can be read.
    pub url: String,
    pub seen: Arc<Mutex<Seen>>,
}

impl Proxy {
    /// Each connection stops taking the server's data for `stall`, after its first megabyte.
    pub fn start(database: &MySql, stall: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let (seen, port) = (Arc::<Mutex<Seen>>::default(), database.port);
        let url = format!("jdbc:mysql://{address}/{}?useSSL=false", database.name);
        let proxy = Self { url, seen: seen.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (server, seen) =
                    (TcpStream::connect(("127.0.0.1", port)).unwrap(), seen.clone());
                thread::spawn(move || serve(&client, &server, &seen, stall));
            }
        });
        proxy
    }

    pub fn has_seen(&self, text: &str) -> bool {
        String::from_utf8_lossy(&self.seen.lock().unwrap().requests).contains(text)
    }
}

fn serve(client: &TcpStream, server: &TcpStream, seen: &Mutex<Seen>, stall: Duration) {
    const QUIT: &[u8] = &[1, 0, 0, 0, 1];
    {
        let mut seen = seen.lock().unwrap();
        seen.open += 1;
        seen.most_at_once = seen.most_at_once.max(seen.open);
    }
    thread::scope(|scope| {
        scope.spawn(|| {
            relay(client, server, |bytes| {
                let mut seen = seen.lock().unwrap();
                seen.requests.extend(bytes);
                seen.open -= usize::from(bytes.ends_with(QUIT));
            });
        });
        let (mut passed, mut stall) = (0, Some(stall));
        relay(server, client, |bytes| {
            passed += bytes.len();
            stall.take_if(|_| passed > 1 << 20).into_iter().for_each(thread::sleep);
        });
    });
}

fn relay(mut from: &TcpStream, mut to: &TcpStream, mut watch: impl FnMut(&[u8])) {
    let mut buffer = vec![0; 1 << 16];
    to.set_nodelay(true).unwrap();
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        watch(&buffer[..length]);
        if to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Both);
}
