//! Stands between the program and MinIO, notes each request, and answers some itself.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use crate::support::Store;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub host: String,
    /// With the query.
    pub target: String,
    pub length: u64,
    /// The lines before the body.
    head: Vec<String>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub fn reads_object(&self) -> bool {
        self.method == "GET" && !self.target.contains('?')
    }

    pub fn starts_upload(&self) -> bool {
        self.method == "POST" && self.target.contains("?uploads")
    }

    pub fn is_part(&self) -> bool {
        self.method == "PUT" && self.target.contains("partNumber=")
    }

    pub fn completes_upload(&self) -> bool {
        self.method == "POST" && self.target.contains("uploadId=")
    }

    pub fn aborts_upload(&self) -> bool {
        self.method == "DELETE" && self.target.contains("uploadId=")
    }
}

/// A status, and the code of the error in the body.
pub type Refusal = Option<(u16, &'static str)>;

pub struct Gateway {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Gateway {
    /// `refuse` gets each request, and those before it. It also serves as an HTTP proxy, which
    /// passes everything to `store`, whatever the host.
    pub fn start(
        store: &Store,
        refuse: impl Fn(&Request, &[Request]) -> Refusal + Send + Sync + 'static,
    ) -> Self {
        Self::judged_by(store, move |request, requests| {
            let mut earlier = requests.lock().unwrap();
            let refusal = refuse(request, &earlier);
            earlier.push(request.clone());
            refusal
        })
    }

    /// Holds the requests of one `kind` back until `count` of them have come, and refuses them if
    /// that never happens. So only a program that makes so many at once gets through.
    pub fn wanting_at_once(store: &Store, count: usize, kind: fn(&Request) -> bool) -> Self {
        let arrived = Condvar::new();
        Self::judged_by(store, move |request, requests| {
            let mut requests = requests.lock().unwrap();
            requests.push(request.clone());
            arrived.notify_all();
            let are_few = |all: &mut Vec<Request>| {
                kind(request) && all.iter().filter(|it| kind(it)).count() < count
            };
            let waited = arrived.wait_timeout_while(requests, Duration::from_secs(20), are_few);
            waited.unwrap().1.timed_out().then_some((403, "NotAtOnce"))
        })
    }

    fn judged_by(
        store: &Store,
        judge: impl Fn(&Request, &Mutex<Vec<Request>>) -> Refusal + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let gateway = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let requests = gateway.requests.clone();
        let judge = Arc::new(move |request: &Request| judge(request, &requests));
        let server = store.setting("endpoint").trim_start_matches("http://").to_owned();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (judge, server) = (judge.clone(), server.clone());
                thread::spawn(move || serve(&client, &server, &*judge));
            }
        });
        gateway
    }

    pub fn requests(&self, which: impl Fn(&Request) -> bool) -> Vec<Request> {
        self.requests.lock().unwrap().iter().filter(|request| which(request)).cloned().collect()
    }
}

/// Serves one request, and hangs up.
fn serve(
    mut client: &TcpStream,
    server: &str,
    judge: &dyn Fn(&Request) -> Refusal,
) -> io::Result<()> {
    let mut input = BufReader::new(client);
    let head: Vec<String> =
        (&mut input).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header =
        |name: &str| head.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    let mut words = head.first().into_iter().flat_map(|line| line.split(' ')).map(str::to_owned);
    let request = Request {
        method: words.next().unwrap_or_default(),
        target: words.next().unwrap_or_default(),
        host: header("host: ").to_owned(),
        length: header("content-length: ").parse().unwrap_or_default(),
        head: head.clone(),
    };
    let mut body = input.take(request.length);
    if let Some((status, code)) = judge(&request) {
        io::copy(&mut body, &mut io::sink())?;
        let body =
            format!("<Error><Code>{code}</Code><Message>As the test wants.</Message></Error>");
        let length = body.len();
        return write!(
            client,
            "HTTP/1.1 {status} No\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n{body}"
        );
    }
    let mut server = TcpStream::connect(server)?;
    server.write_all(format!("{}\r\nconnection: close\r\n\r\n", head.join("\r\n")).as_bytes())?;
    io::copy(&mut body, &mut server)?;
    io::copy(&mut server, &mut client).map(drop)
}
