//! The one error type: a piece of text, and where it goes wrong.

use std::fmt;

use crate::syntax::escape::printable;

/// How many characters a message quotes on each side of the fault. A guest chooses how long its names are.
const CONTEXT: usize = 40;

/// A malformed name, pattern, fidelity, breakdown or rate.
///
/// The message quotes the text, made safe for a terminal, with a caret under the fault:
///
/// ```text
/// bad pattern: this `[` is never closed
///     opcode/[a-z*
///            ^
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    subject: &'static str,
    text: Box<str>,
    fault: Fault,
}

/// What a parser found wrong, before the text is attached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fault {
    /// A byte offset on a character boundary, at most the length of the text.
    pub at: usize,
    pub problem: &'static str,
}

impl Fault {
    pub const fn new(at: usize, problem: &'static str) -> Self {
        Self { at, problem }
    }

    pub fn within(self, subject: &'static str, text: &str) -> Error {
        Error { subject, text: text.into(), fault: self }
    }
}

impl Error {
    /// The byte offset of the fault in the text that was refused.
    pub fn offset(&self) -> usize {
        self.fault.at
    }

    /// What is wrong, in one line and without the text.
    pub fn problem(&self) -> &'static str {
        self.fault.problem
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "bad {}: {}", self.subject, self.fault.problem)?;
        if self.text.is_empty() {
            return Ok(());
        }
        let (before, after) = self.text.split_at(self.fault.at);
        let before = match before.char_indices().nth_back(CONTEXT) {
            Some((cut, c)) => format!("...{}", printable(&before[cut + c.len_utf8()..])),
            None => printable(before).into_owned(),
        };
        let after = match after.char_indices().nth(CONTEXT) {
            Some((cut, _)) => format!("{}...", printable(&after[..cut])),
            None => printable(after).into_owned(),
        };
        write!(f, "\n    {before}{after}\n    {:column$}^", "", column = before.chars().count())
    }
}

impl std::error::Error for Error {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_caret_allows_for_escapes_and_multibyte_characters() {
        let error = Fault::new(3, "no").within("name", "é\x1b)x");
        assert_eq!(error.to_string(), "bad name: no\n    é\\u{1b})x\n           ^");
    }

    #[test]
    fn a_long_text_is_quoted_around_the_fault() {
        let text = format!("{}){}", "a".repeat(5000), "b".repeat(5000));
        let expected = format!("bad name: no\n    ...{}){}...\n    {:43}^", "a".repeat(40), "b".repeat(39), "");
        assert_eq!(Fault::new(5000, "no").within("name", &text).to_string(), expected);
    }
}
