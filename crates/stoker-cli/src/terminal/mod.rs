//! Writing to the standard streams, which may be closed, with text that may come from anywhere.

pub mod progress;
pub mod stream;

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Context;
use stoker::Backtrace;
use stoker::counters::printable;

use self::stream::STDERR;

static IS_QUIET: AtomicBool = AtomicBool::new(false);
static SUMMARY: OnceLock<String> = OnceLock::new();

/// Whether a stream is a terminal that understands escape sequences.
pub fn takes_escapes(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// The same, unless the user has asked for no colour.
pub fn takes_colour(stream: &impl IsTerminal) -> bool {
    takes_escapes(stream) && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Writes to standard error in one piece. If that fails there is nowhere to say so.
pub fn to_stderr(text: impl Display) {
    progress::clear();
    let _ = (&STDERR).write_all(text.to_string().as_bytes());
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no error.
pub fn to_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, progress::Stdout::new());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

pub fn error(error: &anyhow::Error) {
    error_with_backtrace(format_args!("{error:#}"), None);
}

/// Prints the error of a step that the command goes on after.
pub fn succeeded(result: anyhow::Result<()>) -> bool {
    result.inspect_err(error).is_ok()
}

pub fn error_with_backtrace(message: impl Display, backtrace: Option<&Backtrace>) {
    let frames = backtrace.map(|frames| format!("wasm backtrace:\n{frames}")).unwrap_or_default();
    to_stderr(format_args!("error: {}\n{frames}", printable(&message.to_string())));
    let is_in_summary = |text: &str| SUMMARY.get().is_some_and(|summary| summary.contains(text));
    backtrace.into_iter().flat_map(Backtrace::notes).filter(|it| !is_in_summary(it)).for_each(note);
}

/// Says what the command will print last, so that a backtrace leaves its notes to that.
pub fn expect_summary(summary: &str) {
    SUMMARY.get_or_init(|| summary.into());
}

/// Drops every warning and note from now on.
pub fn be_quiet() {
    IS_QUIET.store(true, Relaxed);
}

pub fn warning(message: impl Display) {
    remark("warning", message);
}

pub fn note(message: impl Display) {
    remark("note", message);
}

fn remark(label: &str, message: impl Display) {
    if !IS_QUIET.load(Relaxed) {
        to_stderr(format_args!("{label}: {}\n", printable(&message.to_string())));
    }
}

/// The context of an error that is about a file.
pub fn named(path: &Path) -> impl FnOnce() -> String {
    || path.display().to_string()
}
