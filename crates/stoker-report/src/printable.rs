//! Making a module's text harmless on a terminal, and short enough for a line.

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

/// The same for a function's name. Template arguments and parameters say least, so they go first, from the inside.
pub(crate) fn name(name: &str, width: usize) -> String {
    let fits = |name: &String| name.chars().count() <= width;
    let shortened = [usize::MAX, 2, 1].into_iter().map(|depth| collapse(name, depth)).find(fits);
    line(&shortened.unwrap_or_else(|| collapse(name, 0)), width)
}

/// Replaces whatever is in more than `kept` pairs of brackets by an ellipsis, if all the brackets close.
fn collapse(name: &str, kept: usize) -> String {
    let mut collapsed = String::new();
    let mut depth = 0;
    for (at, c) in name.char_indices() {
        let before = &name[..at];
        // In Rust's `<Type as Trait>::method` the first bracket holds the subject of the name.
        let plain = before.is_empty() || before.ends_with("operator") || before.ends_with("operator<");
        let opens = c == '(' || c == '<' && !plain;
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

    #[test]
    fn the_innermost_brackets_go_first() {
        let long = "dict<pair<int, vector<char>>, int>::lookup(pair<int, int> const&) const";
        assert_eq!(name(long, 80), long);
        assert_eq!(name(long, 70), "dict<pair<int, vector<…>>, int>::lookup(pair<int, int> const&) const");
        assert_eq!(name(long, 60), "dict<pair<…>, int>::lookup(pair<…> const&) const");
        assert_eq!(name(long, 30), "dict<…>::lookup(…) const");
        assert_eq!(name(long, 11), "dict<…const");
    }

    #[test]
    fn not_every_angle_is_a_bracket() {
        assert_eq!(name("Stream<char>::operator<<(unsigned long)", 30), "Stream<…>::operator<<(…)");
        assert_eq!(name("<Map<Key, Value> as Drop>::drop", 25), "<Map<…> as Drop>::drop");
        assert_eq!(name("call<fn(u8) -> Outcome>::run", 15), "call<…>::run");
        assert_eq!(name("never(closed_and_long", 9), "neve…long");
    }
}
