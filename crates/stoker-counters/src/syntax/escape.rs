//! Making arbitrary text fit for a name and harmless on a terminal.

use std::borrow::Cow;

/// Makes any text, such as a function name from a module, fit to stand between parentheses in a counter name.
///
/// Unmatched parentheses and characters that steer a terminal become `\u{hex}`. So does a backslash that would look
/// like the start of such an escape, which keeps different texts different. Ordinary names come back untouched.
///
/// ```
/// use stoker_counters::escape;
///
/// assert_eq!(escape("std::io/read(i32)"), "std::io/read(i32)");
/// assert_eq!(escape("smile :)\n"), r"smile :\u{29}\u{a}");
/// ```
pub fn escape(text: &str) -> Cow<'_, str> {
    let unmatched = unmatched_parentheses(text);
    replace(text, |at, c| match c {
        '(' | ')' => unmatched.binary_search(&at).is_ok(),
        '\\' => text[at..].starts_with(r"\u{"),
        _ => is_unprintable(c),
    })
}

/// Makes any text fit to stand outside parentheses, by putting it inside some if the grammar would act on it.
pub(crate) fn quote(text: &str) -> Cow<'_, str> {
    if text.is_empty() || text.contains(['/', ':', '(', ')', '~']) {
        format!("({})", escape(text)).into()
    } else {
        escape(text)
    }
}

/// Turns each [unprintable](is_unprintable) character into `\u{hex}`, and no other. Applying it twice changes nothing more.
pub fn printable(text: &str) -> Cow<'_, str> {
    replace(text, |_, c| is_unprintable(c))
}

/// Whether a character steers a terminal, reorders the text around it, or hides in it. No report contains one.
pub fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}'
        )
}

fn replace(text: &str, needs_escape: impl Fn(usize, char) -> bool) -> Cow<'_, str> {
    if !text.char_indices().any(|(at, c)| needs_escape(at, c)) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        if needs_escape(at, c) { escaped.extend(c.escape_unicode()) } else { escaped.push(c) }
    }
    escaped.into()
}

/// The offsets of the parentheses that have no partner, in increasing order.
fn unmatched_parentheses(text: &str) -> Vec<usize> {
    let mut unmatched: Vec<usize> = Vec::new();
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b')' if unmatched.last().is_some_and(|&last| text.as_bytes()[last] == b'(') => _ = unmatched.pop(),
            b'(' | b')' => unmatched.push(at),
            _ => {}
        }
    }
    unmatched
}
