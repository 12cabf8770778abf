//! What a hook is told.

use std::fmt;
use std::time::Duration;

use stoker_policy::{Event, Topic};
use stoker_report::printable;

use crate::Module;
use crate::jit::Announcement;

/// An event, for a hook that was given to [`Config::subscribe`](crate::Config::subscribe).
///
/// It displays as one line for a log, safe for a terminal.
#[derive(Clone, Debug)]
pub struct Notice {
    time: Duration,
    event: Event,
    module: Option<Module>,
}

impl Notice {
    pub(super) fn new(Announcement { time, event, jit }: &Announcement) -> Self {
        Self { time: *time, event: event.clone(), module: jit.clone().map(|jit| Module { jit }) }
    }

    /// When it happened, since the engine was made.
    pub fn time(&self) -> Duration {
        self.time
    }

    /// What happened. The index of a method is that of a function in its module.
    pub fn event(&self) -> &Event {
        &self.event
    }

    /// The module that it concerns, unless there is none or that has been dropped.
    pub fn module(&self) -> Option<&Module> {
        self.module.as_ref()
    }

    /// The name of the function that it concerns. That is the module's text, and may hold any character.
    pub fn function_name(&self) -> Option<String> {
        Some(self.module()?.parsed().function_name(self.event.method()?.index))
    }

    /// The same as reports show it, which in a component may be with its core module's: `malloc [libc.so]`.
    pub fn function_label(&self) -> Option<String> {
        Some(self.module()?.inner().label(self.event.method()?.index))
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Event::Note { topic: Topic::Listings, method: None, text } = &self.event {
            return write!(f, "{}", printable(text));
        }
        write!(f, "[{:9.3} ms] {}", self.time.as_secs_f64() * 1e3, printable(&self.event.to_string()))?;
        if let Some(name) = self.module().and_then(Module::name_in_component) {
            write!(f, " core={}", printable(name))?;
        }
        match (self.function_name(), self.module().and_then(Module::path)) {
            (Some(name), _) => write!(f, " function={}", printable(&name)),
            (None, Some(path)) => write!(f, " file={}", printable(&path.to_string_lossy())),
            (None, None) => Ok(()),
        }
    }
}
