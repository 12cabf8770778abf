//! Glob patterns over counter and function names.

mod glob;
mod parse;

use std::fmt;
use std::str::FromStr;

use self::glob::{Case, Glob, Token};
use crate::syntax::error::{Error, Fault};

/// A glob that must match a whole name.
///
/// | Syntax | Matches |
/// |---|---|
/// | `*` | any text, `/` included |
/// | `?` | one character |
/// | `[a-z]`, `[^a]` | one character in, or not in, a set |
/// | `\x` | `x` itself |
/// | `a\|b`, `a,b` | either alternative |
/// | `^a,b` | whatever matches none of the alternatives |
/// | `{a}` | the same as `a`; braces anywhere else are text |
///
/// Matching takes at worst the length of the pattern times that of the name.
///
/// ```
/// use stoker_counters::Pattern;
///
/// let pattern: Pattern = "opcode/i32.*,call/*".parse()?;
/// assert!(pattern.matches("call/host/(fd_write)"));
/// assert!(!pattern.matches("Call/direct") && pattern.matches_ignoring_case("Call/direct"));
/// # Ok::<(), stoker_counters::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Pattern {
    source: Box<str>,
    negated: bool,
    alternatives: Vec<Glob>,
}

impl Pattern {
    /// Whether the pattern matches, letter for letter. This is the rule for function names.
    pub fn matches(&self, name: &str) -> bool {
        self.matches_in(Case::Exact, name)
    }

    /// Whether the pattern matches in any case. This is the rule for counter names.
    pub fn matches_ignoring_case(&self, name: &str) -> bool {
        self.matches_in(Case::Ignore, name)
    }

    /// Matches every name that starts with one of the `prefixes`, and whatever `other` matches. If `other` begins with `^`,
    /// the result is just that: it matches those names already, unless it was written to leave them out.
    ///
    /// ```
    /// use stoker_counters::Pattern;
    ///
    /// let pattern = Pattern::prefixes_or(["gc/", "cache/"], Some("{call/direct}".parse()?));
    /// assert!(pattern.matches("gc/bytes") && pattern.matches("call/direct") && !pattern.matches("call/host"));
    /// assert!(!Pattern::prefixes_or(["gc/"], Some("^gc/*".parse()?)).matches("gc/bytes"));
    /// # Ok::<(), stoker_counters::Error>(())
    /// ```
    pub fn prefixes_or<'a>(prefixes: impl IntoIterator<Item = &'a str>, other: Option<Self>) -> Self {
        let (mut sources, mut alternatives) = match other {
            Some(other) if other.negated => return other,
            Some(other) => (vec![other.source.into_string()], other.alternatives),
            None => Default::default(),
        };
        for prefix in prefixes {
            sources.push(format!("{prefix}*"));
            alternatives.push(Glob(prefix.chars().map(Token::Literal).chain([Token::Star]).collect()));
        }
        Self { source: sources.join(",").into(), negated: false, alternatives }
    }

    fn matches_in(&self, case: Case, name: &str) -> bool {
        self.alternatives.iter().any(|glob| glob.matches(case, name)) != self.negated
    }

    /// False only if no counter name that starts with `prefix` matches.
    pub(crate) fn may_match_under(&self, prefix: &str) -> bool {
        if self.negated {
            !self.alternatives.iter().any(|glob| glob.matches_all_under(Case::Ignore, prefix))
        } else {
            self.alternatives.iter().any(|glob| glob.may_match_under(Case::Ignore, prefix))
        }
    }

    /// Parses the pattern that runs from `start` to the end of `text`. A fault's offset is into all of `text`.
    pub(crate) fn parse_from(text: &str, start: usize) -> Result<Self, Fault> {
        let source = &text[start..];
        let (negated, alternatives) = parse::parse(source).map_err(|fault| Fault { at: start + fault.at, ..fault })?;
        Ok(Self { source: source.into(), negated, alternatives })
    }
}

impl FromStr for Pattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse_from(text, 0).map_err(|fault| fault.within("pattern", text))
    }
}

/// Writes the pattern as it was given.
impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.source)
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pattern").field(&self.source).finish()
    }
}
