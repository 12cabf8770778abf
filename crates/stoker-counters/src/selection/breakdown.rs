//! Splitting a counter by where its hits happen.

use std::fmt;
use std::str::FromStr;

use crate::sites::site::Location;
use crate::syntax::error::{Error, Fault};
use crate::syntax::escape::{escape, quote};
use crate::syntax::name;
use crate::syntax::pattern::Pattern;

/// What a [`Breakdown`] splits by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum By {
    /// The site: `byOffset.(<function>)=<offset>`.
    Offset,
    /// The innermost inlined function: `byFunction.(<function>)`.
    Function,
    /// The compiled body: `byBody.(<outermost function>).<tier>`.
    Body,
}

impl By {
    pub(crate) const ALL: [Self; 3] = [Self::Offset, Self::Function, Self::Body];

    fn keyword(self) -> &'static str {
        match self {
            Self::Offset => "offset",
            Self::Function => "function",
            Self::Body => "body",
        }
    }

    fn piece(self, at: &Location<'_>) -> String {
        match self {
            Self::Offset => format!("byOffset.({})={}", escape(at.function), at.offset),
            Self::Function => format!("byFunction.({})", escape(at.function)),
            Self::Body => format!("byBody.({}).{}", escape(at.body), quote(at.tier)),
        }
    }

    /// The counters that break down `name` and the ancestors it rolls up into, each with the offset of its piece.
    pub(crate) fn counters(self, name: &str, at: &Location<'_>) -> impl Iterator<Item = (String, usize)> {
        let piece = self.piece(at);
        name::roll_up_chain(name).enumerate().filter_map(move |(step, name)| match name::splice_point(name) {
            None => Some((format!("{name}:{piece}"), name.len() + 1)),
            Some(cut) if step == 0 => Some((format!("{}{piece}{}", &name[..cut], &name[cut..]), cut)),
            // This ancestor shares the `~`, so the first spliced name already rolls up into its breakdown.
            Some(_) => None,
        })
    }
}

/// Asks for the counters that match a pattern to be split by location. Parses from `offset=PATTERN`, `function=PATTERN`
/// or `body=PATTERN`.
///
/// The piece is added as `name:piece`, or right after the first `~` of the name. Each ancestor that the counter rolls
/// up into is split too. A pattern may also match such an ancestor alone, to split only the sum.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Breakdown {
    /// What to split by.
    pub by: By,
    /// Which counters to split, among those that are on.
    pub pattern: Pattern,
}

impl FromStr for Breakdown {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let refuse = |fault: Fault| fault.within("breakdown", text);
        let keyword = text.split_once('=').map_or(text, |(keyword, _)| keyword);
        let Some(by) = By::ALL.into_iter().find(|by| by.keyword().eq_ignore_ascii_case(keyword)) else {
            return Err(refuse(Fault::new(0, "expected `offset=`, `function=` or `body=`, then a pattern")));
        };
        if keyword == text {
            return Err(refuse(Fault::new(text.len(), "expected `=`, then a pattern")));
        }
        Ok(Self { by, pattern: Pattern::parse_from(text, keyword.len() + 1).map_err(refuse)? })
    }
}

impl fmt::Display for Breakdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.by.keyword(), self.pattern)
    }
}
