//! A line on the terminal that says what a slow command is doing.

use std::io::{self, IsTerminal, Write};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use crate::terminal::stream::STDOUT;

/// Anything quicker is over before it could be read.
const DELAY: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);
const CLEAR_LINE: &str = "\r\x1b[K";

/// There is one terminal, so there is one line.
static LINE: Mutex<Line> = Mutex::new(Line { activity: None, is_shown: false, is_ticking: false });

struct Line {
    activity: Option<String>,
    is_shown: bool,
    is_ticking: bool,
}

fn line() -> std::sync::MutexGuard<'static, Line> {
    LINE.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Says what is under way, once a second has passed since the first call, if standard error is a terminal.
pub fn show(activity: impl Into<String>) {
    let mut line = line();
    line.activity = Some(activity.into());
    if !std::mem::replace(&mut line.is_ticking, true) && super::takes_escapes(&io::stderr()) {
        // The command works as well without it.
        _ = thread::Builder::new().spawn(tick);
    }
}

/// Takes the line away, until the next [`show`].
pub fn clear() {
    let mut line = line();
    line.activity = None;
    if std::mem::take(&mut line.is_shown) {
        _ = io::stderr().write_all(CLEAR_LINE.as_bytes());
    }
}

fn tick() {
    let start = Instant::now();
    thread::sleep(DELAY);
    loop {
        if let Line { activity: Some(activity), is_shown, .. } = &mut *line() {
            *is_shown = true;
            _ = io::stderr()
                .write_all(format!("{CLEAR_LINE}{activity}… {:.1} s", start.elapsed().as_secs_f64()).as_bytes());
        }
        thread::sleep(TICK);
    }
}

/// Standard output, which takes the line away before it writes to a terminal.
pub struct Stdout {
    is_terminal: bool,
}

impl Stdout {
    pub fn new() -> Self {
        Self { is_terminal: io::stdout().is_terminal() }
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.is_terminal {
            clear();
        }
        (&STDOUT).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
