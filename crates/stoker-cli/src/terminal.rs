//! Writing to the standard streams, which may be closed, with text that may come from anywhere.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use anyhow::Context;
use stoker::Backtrace;
use stoker_report::printable;

/// Writes to standard error in one piece. If that fails there is nowhere to say so.
pub fn to_stderr(text: impl Display) {
    let _ = io::stderr().write_all(text.to_string().as_bytes());
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no error.
pub fn to_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

pub fn error(error: &anyhow::Error) {
    error_with_backtrace(format_args!("{error:#}"), None);
}

pub fn error_with_backtrace(message: impl Display, backtrace: Option<&Backtrace>) {
    let frames = backtrace.map(|frames| format!("wasm backtrace:\n{frames}")).unwrap_or_default();
    to_stderr(format_args!("error: {}\n{frames}", printable(&message.to_string())));
}

pub fn warning(message: impl Display) {
    to_stderr(format_args!("warning: {}\n", printable(&message.to_string())));
}
