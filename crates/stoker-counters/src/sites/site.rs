//! How a compiler describes a place where it would count.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::sites::fidelity::Fidelity;
use crate::syntax::escape::printable;

/// Where a site is. Give the names as they are: they are escaped if they become part of a counter's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location<'a> {
    /// The innermost inlined function.
    pub function: &'a str,
    /// The position in that function, in the VM's own terms.
    pub offset: u32,
    /// The outermost function, whose body is being compiled. The same as `function` unless that is inlined.
    pub body: &'a str,
    /// The compiler or optimisation level.
    pub tier: &'a str,
}

/// One counter that a site would feed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request<'a> {
    /// Its name, in both registries.
    pub name: &'a str,
    /// How little it disturbs the program.
    pub fidelity: Fidelity,
    /// What each hit adds to the dynamic counter. At a [`Step::RunTime`] site, a multiplier for the value.
    pub delta: i64,
    /// What compiling the site adds to the static counter. With 0, the static registry is not consulted.
    pub static_delta: i64,
}

impl<'a> Request<'a> {
    /// A request that counts 1 for each hit, and 1 for each time it is compiled.
    pub const fn new(name: &'a str, fidelity: Fidelity) -> Self {
        Self { name, fidelity, delta: 1, static_delta: 1 }
    }
}

/// Whether the amount that a site counts is known when it is compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// Each hit adds the delta of each request.
    Constant,
    /// Each hit adds a value that the program computes, such as the length of a copy.
    RunTime,
}

/// A place in the code, and all that it would count. However many requests it has, it costs at most one addition.
///
/// Displays as one line for a log, safe for a terminal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site<'a> {
    /// Where it is.
    pub location: Location<'a>,
    /// Whether it counts constants or a value.
    pub step: Step,
    /// The counters that it would feed.
    pub requests: &'a [Request<'a>],
}

impl fmt::Display for Location<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}+{}", printable(self.function), self.offset)?;
        if self.body != self.function {
            write!(f, " inlined in {}", printable(self.body))?;
        }
        write!(f, " ({})", printable(self.tier))
    }
}

impl fmt::Display for Site<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, request) in self.requests.iter().enumerate() {
            write!(f, "{}{}", if index == 0 { "" } else { ", " }, printable(request.name))?;
        }
        write!(f, " at {}", self.location)
    }
}
