//! A client that shows just what is on the wire. The command's tests use it too.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

/// Only a server that hangs comes near this.
const PATIENCE: Duration = Duration::from_secs(120);

/// Waits for something that another thread or process is about to do.
#[track_caller]
pub fn eventually(mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < PATIENCE, "it never came about");
        thread::sleep(Duration::from_millis(5));
    }
}

pub struct Client(BufReader<TcpStream>);

#[derive(Debug, Default)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<String>,
    pub body: Vec<u8>,
    pub trailers: Vec<String>,
}

impl Reply {
    pub fn text(&self) -> (u16, &str) {
        (self.status, str::from_utf8(&self.body).unwrap())
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }
}

impl Client {
    pub fn new(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_nodelay(true).unwrap();
        Self(BufReader::new(stream))
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
        self
    }

    /// Sends a head. `line` is a method and a path.
    pub fn ask(&mut self, line: &str, headers: &[&str]) -> &mut Self {
        self.send(format!("{line} HTTP/1.1\r\nhost: test\r\n{}\r\n", [headers, &[""]].concat().join("\r\n")))
    }

    pub fn get(&mut self, path: &str) -> Reply {
        self.ask(&format!("GET {path}"), &[]).reply()
    }

    fn line(&mut self) -> Option<String> {
        let mut line = String::new();
        self.0.read_line(&mut line).ok()?;
        Some(line.strip_suffix("\r\n")?.into())
    }

    fn fields(&mut self) -> Vec<String> {
        std::iter::from_fn(|| self.line().filter(|line| !line.is_empty())).collect()
    }

    pub fn head(&mut self) -> Reply {
        let status = self.line().expect("a response comes").split(' ').nth(1).unwrap().parse().unwrap();
        Reply { status, headers: self.fields(), ..Reply::default() }
    }

    /// The next chunk, unless the body has been broken off. The last is empty.
    pub fn chunk(&mut self) -> Option<Vec<u8>> {
        let mut chunk = vec![0; usize::from_str_radix(&self.line()?, 16).unwrap()];
        self.0.read_exact(&mut chunk).ok()?;
        (chunk.is_empty() || self.line()?.is_empty()).then_some(chunk)
    }

    pub fn reply(&mut self) -> Reply {
        let mut reply = self.head();
        if let Some(length) = reply.header("content-length") {
            reply.body = vec![0; length.parse().unwrap()];
            self.0.read_exact(&mut reply.body).unwrap();
        } else {
            reply.body =
                std::iter::from_fn(|| Some(self.chunk().unwrap()).filter(|it| !it.is_empty())).flatten().collect();
            reply.trailers = self.fields();
        }
        reply
    }

    /// Waits for the connection to end, and says whether that was by a reset.
    pub fn is_reset(&mut self) -> bool {
        self.0.read_to_end(&mut Vec::new()).is_err_and(|error| error.kind() == ErrorKind::ConnectionReset)
    }

    /// Waits for the server to close the connection, and returns what came before that.
    pub fn rest(&mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        if let Err(error) = self.0.read_to_end(&mut rest) {
            assert_eq!(error.kind(), ErrorKind::ConnectionReset);
        }
        rest
    }
}
