//! The grammar of counter names, and their order.

use std::borrow::Cow;

use crate::syntax::error::{Error, Fault};
use crate::syntax::escape::printable;

/// Reports spell out every ancestor of a name, so their size is the name's length times its depth. Bounding the depth
/// keeps that linear in what a guest supplies.
const MAX_PARTS: usize = 32;

/// Checks a counter name, whether or not anything selects it: use it on names that a guest supplies.
///
/// # Errors
///
/// The name has unbalanced parentheses, an empty part, or more than 32 parts.
pub fn check_name(name: &str) -> Result<(), Error> {
    first_fault(name).map_or(Ok(()), |fault| Err(fault.within("counter name", name)))
}

/// Checks a name and escapes what would steer a terminal. Every name enters through here, so reports can trust them.
pub(crate) fn accept(name: &str) -> Result<Cow<'_, str>, Error> {
    check_name(name).map(|()| printable(name))
}

/// This is `const` so that a malformed family fails the build. The grammar is all ASCII, so bytes will do.
pub(crate) const fn first_fault(name: &str) -> Option<Fault> {
    let bytes = name.as_bytes();
    let (mut nesting, mut opened_at) = (0usize, 0);
    let (mut parts, mut part_start) = (1, 0);
    let mut at = 0;
    while at < bytes.len() {
        match (bytes[at], nesting) {
            (b'(', 0) => (nesting, opened_at) = (1, at),
            (b'(', _) => nesting += 1,
            (b')', 0) => return Some(Fault::new(at, "unbalanced parentheses: this `)` closes nothing")),
            (b')', _) => nesting -= 1,
            (b'/' | b':', 0) if at == part_start => return Some(Fault::new(at, "empty part before this separator")),
            (b'/' | b':', 0) if parts == MAX_PARTS => return Some(Fault::new(at, "more than 32 parts")),
            (b'/' | b':', 0) => (parts, part_start) = (parts + 1, at + 1),
            _ => {}
        }
        at += 1;
    }
    if nesting > 0 {
        Some(Fault::new(opened_at, "unbalanced parentheses: this `(` is never closed"))
    } else if part_start == bytes.len() {
        Some(Fault::new(part_start, "empty part at the end"))
    } else {
        None
    }
}

/// How a counter relates to its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Link {
    /// `/`: the parent's total includes the child's.
    RollUp,
    /// `:`: the parent is only something to compare with.
    Ratio,
}

/// Each byte of a well-formed name, and whether it lies outside all parentheses, where it can have a meaning.
fn scan(name: &str) -> impl Iterator<Item = (usize, u8, bool)> {
    let mut nesting = 0usize;
    name.bytes().enumerate().map(move |(at, byte)| {
        match byte {
            b'(' => nesting += 1,
            b')' => nesting -= 1,
            _ => {}
        }
        (at, byte, nesting == 0)
    })
}

/// The parent of a well-formed name, which its last separator decides.
pub(crate) fn parent(name: &str) -> Option<(&str, Link)> {
    let (at, separator, _) = scan(name).filter(|&(_, byte, outside)| outside && matches!(byte, b'/' | b':')).last()?;
    Some((&name[..at], if separator == b'/' { Link::RollUp } else { Link::Ratio }))
}

/// A well-formed name, then each ancestor whose total includes it, nearest first.
pub(crate) fn roll_up_chain(name: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(name), |name| match parent(name)? {
        (parent, Link::RollUp) => Some(parent),
        (_, Link::Ratio) => None,
    })
}

/// The offset just after the first `~` outside parentheses. One inside them is text, as in a C++ destructor.
pub(crate) fn splice_point(name: &str) -> Option<usize> {
    scan(name).find(|&(_, byte, outside)| outside && byte == b'~').map(|(at, ..)| at + 1)
}

/// A name, encoded so that plain byte order is the order of a report.
///
/// Separators encode below everything else, so a counter is followed directly by all its descendants: walking keys in
/// order walks the tree. A number after `=` is preceded by its value at a fixed width. Its digits stay too, so
/// different names have different keys.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SortKey(Box<[u8]>);

impl SortKey {
    const ROLL_UP: u8 = 0;
    const RATIO: u8 = 1;
    const NUMBER: u8 = 2;
    /// Added to every other byte. UTF-8 stops at 0xF4, so there is room.
    const TEXT: u8 = 3;

    pub fn of(name: &str) -> Self {
        let mut key = Vec::with_capacity(name.len());
        for (at, byte, outside) in scan(name) {
            key.push(match byte {
                b'/' if outside => Self::ROLL_UP,
                b':' if outside => Self::RATIO,
                _ => byte + Self::TEXT,
            });
            if outside
                && byte == b'='
                && let Some(number) = leading_number(&name[at + 1..])
            {
                key.push(Self::NUMBER);
                // With the sign bit flipped, two's complement sorts as unsigned bytes do.
                key.extend((number ^ i128::MIN).to_be_bytes());
            }
        }
        Self(key.into())
    }
}

fn leading_number(text: &str) -> Option<i128> {
    let sign = usize::from(text.starts_with('-'));
    let digits = text.bytes().skip(sign).take_while(u8::is_ascii_digit).count();
    text[..sign + digits].parse().ok()
}

#[cfg(test)]
mod tests {
    use super::Link::{Ratio, RollUp};
    use super::*;

    #[test]
    fn parents_nearest_first() {
        let table: [(&str, &[(&str, Link)]); 5] = [
            ("a/b/c", &[("a/b", RollUp), ("a", RollUp)]),
            ("a/b:c/d", &[("a/b:c", RollUp), ("a/b", Ratio), ("a", RollUp)]),
            ("x/(std::io/read(i32))/y", &[("x/(std::io/read(i32))", RollUp), ("x", RollUp)]),
            ("f:#n=4..5", &[("f", Ratio)]),
            ("(a/b)", &[]),
        ];
        for (name, expected) in table {
            let parents: Vec<_> = std::iter::successors(parent(name), |(name, _)| parent(name)).collect();
            assert_eq!(parents, expected, "{name}");
        }
    }

    #[test]
    fn keys_put_descendants_first_and_numbers_in_order() {
        let names = [
            "a", "a/b", "a/b/c", "a/b:c", "a/b!", "a:b", "a!", "a=", "a=/b", "a=-10", "a=-9..-8", "a=0", "a=07", "a=7",
            "a=7/b", "a=7x", "a=10", "a=x", "b(=10)", "b(=9)",
        ];
        for pair in names.windows(2) {
            assert!(SortKey::of(pair[0]) < SortKey::of(pair[1]), "{pair:?}");
        }
    }
}
