//! The server's log: what guests print, and why requests fail.

use std::io::{self, Write};
use std::os::fd::BorrowedFd;
use std::sync::Mutex;
use std::time::Duration;

use stoker::ErrorKind;
use stoker::counters::printable;
use stoker_wasi::WasiCtxBuilder;
use stoker_wasi_http::{Ended, Outcome};

use crate::flags::wasmtime::Settings;
use crate::terminal;
use crate::terminal::stream::{STDERR, STDOUT, Stream};

/// A longer line is logged in pieces.
const MAX_LINE: usize = 16 << 10;

/// The line before it may have been cut short.
const GAP: &str = "\nwarning: lines are missing here, because nothing was reading the log\n";

/// Keeps a log that nobody reads from holding guests, and their threads, for longer than they may run.
pub fn limit_waits(timeout: Duration) {
    STDOUT.limit_waits(timeout);
    STDERR.limit_waits(timeout);
}

/// Lets `write` make one entry. A long one takes several writes, and both streams may be one pipe.
fn entry(mut stream: &Stream<BorrowedFd<'static>>, write: impl FnOnce()) {
    static TURN: Mutex<()> = Mutex::new(());

    let _turn = TURN.lock();
    if !stream.take_loss() || stream.write_all(GAP.as_bytes()).is_ok() {
        write();
    }
}

pub fn failure(ended: &Ended, timeout: Duration) {
    let (reason, error) = match &ended.outcome {
        Outcome::Unanswered(reason) => (reason.clone(), None),
        Outcome::TimedOut(error) => (format!("timed out after {}", humantime::format_duration(timeout)), Some(error)),
        Outcome::Failed(error) if error.kind() == ErrorKind::Trap => (format!("wasm trap: {error}"), Some(error)),
        Outcome::Failed(error) => (error.to_string(), Some(error)),
        _ => return,
    };
    // A query may hold a secret.
    let message = format_args!("request {} ({} {}): {reason}", ended.number, ended.method, ended.uri.path());
    entry(&STDERR, || terminal::error_with_backtrace(message, error.and_then(stoker::Error::backtrace)));
}

/// Which of the guests' streams are logged, and how.
pub struct GuestOutput {
    stdout: bool,
    stderr: bool,
    has_prefix: bool,
}

impl GuestOutput {
    pub fn new(wasmtime: &Settings, has_prefix: bool) -> Self {
        Self { stdout: !wasmtime.no_stdout, stderr: !wasmtime.no_stderr, has_prefix }
    }

    pub fn of_request(&self, request: u64, mut wasi: WasiCtxBuilder) -> WasiCtxBuilder {
        let lines =
            |name, stream| Lines { prefix: self.has_prefix.then_some((name, request)), stream, line: Vec::new() };
        if self.stdout {
            wasi.stdout_writer(lines("stdout", &STDOUT));
        }
        if self.stderr {
            wasi.stderr_writer(lines("stderr", &STDERR));
        }
        wasi
    }
}

/// Logs one guest's stream in whole lines of plain text, so that it can neither steer a terminal nor pass for another's.
struct Lines {
    /// The stream's name and the request's number.
    prefix: Option<(&'static str, u64)>,
    stream: &'static Stream<BorrowedFd<'static>>,
    line: Vec<u8>,
}

impl Lines {
    fn end_line(&mut self) {
        let text = String::from_utf8_lossy(&self.line);
        let text = text.lines().next().unwrap_or_default();
        let text = text.split('\t').map(|part| printable(part).to_string()).collect::<Vec<_>>().join("\t");
        let prefix = self.prefix.map(|(name, request)| format!("{name} [{request}] :: ")).unwrap_or_default();
        // A log that cannot be written is no fault of the request's.
        entry(self.stream, || _ = self.stream.write_all(format!("{prefix}{text}\n").as_bytes()));
        self.line.clear();
    }
}

impl Write for Lines {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n').flat_map(|line| line.chunks(MAX_LINE)) {
            self.line.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.line.len() >= MAX_LINE {
                self.end_line();
            }
        }
        Ok(bytes.len())
    }

    /// The rest of the line may follow.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Lines {
    fn drop(&mut self) {
        if !self.line.is_empty() {
            self.end_line();
        }
    }
}
