//! How a run went.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// Facts about a run that bear on how to read its counts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Run {
    /// How many runs were summed: 1, unless profiles were merged.
    pub count: u64,
    /// How it ended. It is unknown if the runs that were summed differ, and [`endings`](Self::endings) then has each.
    pub ending: Ending,
    /// Whether its clock, random numbers and NaNs were made repeatable.
    pub deterministic: bool,
    /// Whether it read a real clock.
    pub read_clock: bool,
    /// Whether it read real random numbers.
    pub read_random: bool,
    /// Whether the guest read a directory's order, or a file's timestamps or inode number.
    pub read_metadata: bool,
    /// If only one pass in so many was counted. The counts are then estimates, already scaled to the whole run.
    pub sample_period: Option<u32>,
    /// If only a part of the program was counted, the pattern for the functions of which one had to be on the stack.
    #[serde(skip)]
    pub only: Option<String>,
    /// How many of the runs did no work, as when a module has no `_start`. Its constructors may still have run.
    #[serde(skip)]
    pub idle: u64,
    /// How many of the runs ended in each way, if there are several and `ending` is unknown.
    #[serde(skip)]
    pub(super) merged_endings: BTreeMap<Ending, u64>,
}

impl Run {
    /// One run, counted exactly, that was not made deterministic and read nothing that varies.
    pub fn new(ending: Ending) -> Self {
        Self {
            count: 1,
            ending,
            deterministic: false,
            read_clock: false,
            read_random: false,
            read_metadata: false,
            sample_period: None,
            only: None,
            idle: 0,
            merged_endings: BTreeMap::new(),
        }
    }

    /// How many of the runs ended in each way. Some are missing if a merged file did not keep them.
    pub fn endings(&self) -> BTreeMap<Ending, u64> {
        match self.ending {
            Ending::Unknown if self.count > 1 => self.merged_endings.clone(),
            _ => [(self.ending.clone(), self.count)].into(),
        }
    }

    /// What was counted, for a sentence.
    pub(crate) fn scope(&self) -> String {
        self.only.as_ref().map_or("the whole program".into(), |pattern| format!("only `{pattern}`"))
    }

    /// Whether any run is missing from the endings.
    pub(crate) fn has_lost_endings(&self) -> bool {
        crate::total(self.endings().into_values()) < self.count
    }
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Ending {
    /// The function that was invoked returned.
    Returned,
    /// The program exited with this status.
    Exited(u32),
    /// It trapped, with this message.
    Trapped(String),
    /// It used up its fuel.
    OutOfFuel,
    /// It used up its time.
    TimedOut,
    /// It was stopped from outside, as by Ctrl-C.
    Interrupted,
    /// Something else stopped it, such as an error in the host or an uncaught exception.
    Failed(String),
    /// Nobody saw how it ended, or the runs that were summed ended in different ways.
    Unknown,
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Returned => f.write_str("returned"),
            Self::Exited(status) => write!(f, "exited with status {status}"),
            Self::Trapped(message) => write!(f, "trapped: {message}"),
            Self::OutOfFuel => f.write_str("ran out of fuel"),
            Self::TimedOut => f.write_str("timed out"),
            Self::Interrupted => f.write_str("was interrupted"),
            Self::Failed(message) => write!(f, "failed: {message}"),
            Self::Unknown => f.write_str("ended in an unknown way"),
        }
    }
}
