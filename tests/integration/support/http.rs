//! An HTTP server on loopback that answers as a test tells it to, and notes each request.

use std::sync::{Arc, Mutex};
use std::thread;

use tiny_http::{Header, Server};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// With the query.
    pub path: String,
    headers: Vec<Header>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn header(&self, name: &'static str) -> Option<&str> {
        self.headers
            .iter()
            .find(|header| header.field.equiv(name))
            .map(|header| header.value.as_str())
    }
}

pub struct Response(tiny_http::Response<std::io::Cursor<Vec<u8>>>);

impl Response {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self(tiny_http::Response::from_data(body).with_status_code(status))
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        Self(self.0.with_header(Header::from_bytes(name, value).unwrap()))
    }
}

pub struct HttpServer {
    /// Such as `http://127.0.0.1:4000`.
    pub url: String,
    server: Arc<Server>,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl HttpServer {
    /// `answer` gets each request, and the number of those before it.
    pub fn start(mut answer: impl FnMut(&Request, usize) -> Response + Send + 'static) -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let (listener, seen) = (server.clone(), requests.clone());
        thread::spawn(move || {
            for (count, mut incoming) in listener.incoming_requests().enumerate() {
                let mut request = Request {
                    method: incoming.method().to_string(),
                    path: incoming.url().to_owned(),
                    headers: incoming.headers().to_vec(),
                    body: Vec::new(),
                };
                let length = incoming.as_reader().read_to_end(&mut request.body).ok();
                if length.is_some() && length >= incoming.body_length() {
                    let response = answer(&request, count);
                    seen.lock().unwrap().push(request);
                    let _ = incoming.respond(response.0);
                }
            }
        });
        Self { url: format!("http://{}", server.server_addr()), server, requests }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

/// Sends JSON or SQL to a test's server, and gives the body of its reply, which must be a success.
#[track_caller]
pub fn request(method: &str, url: &str, body: &str) -> String {
    use datax_arrow_http::{Client, parse_url, send};
    let client = Client::new(std::time::Duration::from_secs(120));
    let request = client.request(method.parse().unwrap(), parse_url(url).unwrap()).unwrap();
    let request = request.header("content-type", "application/json").body(body.to_owned());
    let reply = send(request, &datax_arrow_engine::JobContext::default()).unwrap();
    String::from_utf8(reply.successful().unwrap().bytes().unwrap()).unwrap()
}
