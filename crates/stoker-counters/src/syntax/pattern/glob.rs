//! One alternative of a pattern, and how it matches.

use std::ops::RangeInclusive;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Case {
    Exact,
    Ignore,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Glob(pub Vec<Token>);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Token {
    Star,
    Any,
    Literal(char),
    Set { negated: bool, ranges: Vec<RangeInclusive<char>> },
}

impl Glob {
    /// On a mismatch only the latest star takes another character. Whatever an earlier star might take instead, the
    /// latest can take as well, so there is never a reason to go further back, and the time is not exponential.
    pub fn matches(&self, case: Case, name: &str) -> bool {
        let (mut tokens, mut text) = (self.0.as_slice(), name.chars());
        let mut latest_star = None;
        loop {
            match tokens {
                [Token::Star] => return true,
                [Token::Star, rest @ ..] => (tokens, latest_star) = (rest, Some((rest, text.clone()))),
                _ => match (tokens.split_first(), text.next()) {
                    (next, None) => return next.is_none(),
                    (Some((token, rest)), Some(c)) if token.accepts(case, c) => tokens = rest,
                    _ => {
                        let Some((after_star, untaken)) = &mut latest_star else { return false };
                        untaken.next();
                        (tokens, text) = (*after_star, untaken.clone());
                    }
                },
            }
        }
    }

    /// Only the tokens before the first star can rule a prefix out: the star takes the rest of it.
    pub fn may_match_under(&self, case: Case, prefix: &str) -> bool {
        let mut tokens = self.0.iter();
        for c in prefix.chars() {
            match tokens.next() {
                Some(Token::Star) => return true,
                Some(token) if token.accepts(case, c) => {}
                _ => return false,
            }
        }
        true
    }

    /// True only if every name that starts with `prefix` matches: a final star takes whatever follows.
    pub fn matches_all_under(&self, case: Case, prefix: &str) -> bool {
        self.0.last() == Some(&Token::Star) && self.matches(case, prefix)
    }
}

impl Token {
    fn accepts(&self, case: Case, c: char) -> bool {
        match self {
            Self::Star | Self::Any => true,
            Self::Literal(literal) => case.any_spelling(c, |c| c == *literal),
            Self::Set { negated, ranges } => {
                case.any_spelling(c, |c| ranges.iter().any(|range| range.contains(&c))) != *negated
            }
        }
    }
}

impl Case {
    /// Tries `c`, and its other cases if those count. A case of several characters, as `SS` is of `ß`, does not.
    fn any_spelling(self, c: char, test: impl Fn(char) -> bool) -> bool {
        fn single(mut spelling: impl ExactSizeIterator<Item = char>) -> Option<char> {
            if spelling.len() == 1 { spelling.next() } else { None }
        }
        match self {
            Self::Exact => test(c),
            Self::Ignore if c.is_ascii() => test(c.to_ascii_lowercase()) || test(c.to_ascii_uppercase()),
            Self::Ignore => {
                [Some(c), single(c.to_lowercase()), single(c.to_uppercase())].into_iter().flatten().any(test)
            }
        }
    }
}
