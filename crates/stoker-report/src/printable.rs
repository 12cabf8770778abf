//! Making a module's text harmless on a terminal, and short enough for a line.

/// A function's name loses its module's, if that would leave it fewer characters than this.
const MIN_WIDTH_BESIDE_MODULE: usize = 24;

/// `text` as one line that is safe for a terminal: whatever is unprintable becomes `\u{hex}`.
pub fn printable(text: &str) -> String {
    stoker_counters::printable(text).into_owned()
}

/// `text` in at most `width` characters. What is unprintable becomes `\u{hex}`, and any excess goes from the middle.
pub(crate) fn line(text: &str, width: usize) -> String {
    let mut chars: Vec<char> = stoker_counters::printable(text).chars().collect();
    if chars.len() > width {
        let kept = width.saturating_sub(1);
        chars.splice(kept / 2..chars.len() - kept.div_ceil(2), ['…']);
    }
    chars.into_iter().collect()
}

/// The same for a function's name, of which what says least goes first: template arguments and parameters from the inside,
/// then the result's type and the outer scopes, and the function's own name last. The page does the same, in `web/page/names.js`.
pub(crate) fn name(name: &str, width: usize) -> String {
    let name = printable(name);
    if length(&name) <= width {
        return name;
    }
    if let Some((own, module)) = name.rsplit_once(" [").filter(|it| it.1.ends_with(']') && !it.1.contains(' ')) {
        let room = width.saturating_sub(length(module) + " [".len());
        return match room >= MIN_WIDTH_BESIDE_MODULE {
            true => format!("{} [{module}", shortened(own, room)),
            false => shortened(own, width),
        };
    }
    shortened(&name, width)
}

fn shortened(name: &str, width: usize) -> String {
    let fits = |name: &String| length(name) <= width;
    if length(name) <= width {
        return name.into();
    }
    let name = &without_abi_tags(name);
    if let Some(collapsed) = [usize::MAX, 2, 1].into_iter().map(|depth| collapse(name, depth)).find(fits) {
        return collapsed;
    }
    let name = without_outer_scopes(without_result(&collapse(name, 0), width), width);
    if fits(&name) {
        return name;
    }
    let name = name.rsplit_once("(…)").filter(|it| it.1.chars().all(is_qualifier)).map_or(&*name, |it| it.0);
    let own = name.rsplit([':', '.', '/']).next().unwrap_or_default();
    match length(name).checked_sub(width) {
        Some(excess @ 1..) if length(own) < width => ['…'].into_iter().chain(name.chars().skip(excess + 1)).collect(),
        Some(1..) => line(own, width),
        _ => name.into(),
    }
}

fn length(text: &str) -> usize {
    text.chars().count()
}

/// Whether a character may be in what follows C++'s parameters, such as ` const &`.
fn is_qualifier(c: char) -> bool {
    c.is_ascii_lowercase() || c == ' ' || c == '&'
}

/// Drops each tag such as `[abi:ne200100]`, which C++'s library has on most of its functions.
fn without_abi_tags(name: &str) -> String {
    let mut parts = name.split("[abi:");
    let first = parts.next().unwrap_or_default();
    [first].into_iter().chain(parts.map(|part| part.split_once(']').map_or(part, |it| it.1))).collect()
}

/// Drops the type that the name of a C++ function template begins with, unless the name fits.
fn without_result(name: &str, width: usize) -> &str {
    let Some((head, _)) = name.split_once("<…>(").filter(|_| length(name) > width) else { return name };
    let scopes = head.split_once("operator").map_or(head, |it| it.0);
    &name[scopes.rfind(' ').map_or(0, |space| space + 1)..]
}

/// Drops scopes such as `std::` from the left, until the name fits. The function's nearest stays, as does a closure's.
fn without_outer_scopes(name: &str, width: usize) -> String {
    let parts: Vec<_> = name.split("::").collect();
    let (mut kept, mut excess) = (String::new(), length(name).saturating_sub(width));
    for (at, part) in parts.iter().enumerate() {
        let before = part.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let is_outer = at + 2 < parts.len() && !parts[at + 1].starts_with('{');
        if excess == 0 || !is_outer || before.len() == part.len() {
            kept.extend([*part, if at + 1 < parts.len() { "::" } else { "" }]);
            continue;
        }
        kept.push_str(before);
        let mark = if kept.ends_with('…') { "" } else { "…" };
        kept.push_str(mark);
        excess = excess.saturating_sub(part.len() - before.len() + "::".len() - length(mark));
    }
    kept
}

/// Replaces whatever is in more than `kept` pairs of brackets by an ellipsis, if all the brackets close.
fn collapse(name: &str, kept: usize) -> String {
    let mut collapsed = String::new();
    let mut depth = 0;
    for (at, c) in name.char_indices() {
        let before = &name[..at];
        // In Rust's `<Type as Trait>::method` the first bracket holds the subject of the name.
        let is_plain = || before.is_empty() || before.ends_with("operator") || before.ends_with("operator<");
        // So do the parentheses in Go's `main.(*Type).method`.
        let opens = c == '(' && !before.ends_with('.') || c == '<' && !is_plain();
        let closes = c == ')' || c == '>' && !before.ends_with('-');
        depth -= usize::from(closes && depth > 0);
        if depth <= kept {
            collapsed.push(c);
        } else if !collapsed.ends_with('…') {
            collapsed.push('…');
        }
        depth += usize::from(opens);
    }
    if depth == 0 { collapsed } else { name.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_count_towards_the_width() {
        assert_eq!(line("a\x1b[2J\u{202e}é", 40), r"a\u{1b}[2J\u{202e}é");
        assert_eq!(line("ab\n\n\nyz", 7), r"ab\…}yz");
    }

    /// The page's tests read the same file.
    #[test]
    fn a_name_loses_what_says_least() {
        let cases: Vec<(String, Vec<(usize, String)>)> =
            serde_json::from_str(include_str!("../web/tests/names.json")).unwrap();
        for (long, shortened) in cases {
            for (width, expected) in shortened {
                assert_eq!(name(&long, width), expected);
            }
            assert!((1..length(&long)).all(|width| length(&name(&long, width)) <= width), "{long}");
        }
    }
}
