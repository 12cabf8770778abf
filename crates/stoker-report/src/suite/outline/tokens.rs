//! Words, literals and punctuation, with the brackets paired. That is all that an outline needs of a grammar.

use std::ops::RangeInclusive;

use super::Language;

pub(super) struct Tokens<'s>(Vec<Token<'s>>);

struct Token<'s> {
    text: &'s str,
    lines: RangeInclusive<u32>,
    /// For an opening bracket, the index of the one that closes it. Otherwise its own.
    group_end: usize,
}

impl<'s> Tokens<'s> {
    /// `None` if a bracket, a string or a comment does not close.
    pub fn new(mut source: &'s str, language: Language) -> Option<Self> {
        let (mut tokens, mut open) = (Vec::<Token<'s>>::new(), Vec::new());
        let mut line = 1;
        while let Some(first) = source.chars().next() {
            let (text, rest) = source.split_at(length(source, first, language)?);
            let lines = line..=line + text.matches('\n').count() as u32;
            (source, line) = (rest, *lines.end());
            if first.is_whitespace() || text.starts_with("//") || text.starts_with("/*") {
                continue;
            }
            let index = tokens.len();
            match text {
                "(" | "[" | "{" => open.push(index),
                ")" | "]" | "}" => tokens[open.pop()?].group_end = index,
                _ => {}
            }
            tokens.push(Token { text, lines, group_end: index });
        }
        open.is_empty().then_some(Self(tokens))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// It is empty past the end.
    pub fn text(&self, at: usize) -> &'s str {
        self.0.get(at).map_or("", |token| token.text)
    }

    /// The token, if it is a name or a keyword.
    pub fn word(&self, at: usize) -> Option<&'s str> {
        Some(self.text(at)).filter(|text| text.starts_with(is_in_word))
    }

    /// The bracket that closes the one here. Any other token is a group by itself.
    pub fn group_end(&self, at: usize) -> usize {
        self.0.get(at).map_or(at, |token| token.group_end)
    }

    /// The first token of each group from here on, up to the bracket that closes around them.
    pub fn groups(&self, from: usize) -> impl Iterator<Item = usize> {
        let starts = std::iter::successors(Some(from), |&at| Some(self.group_end(at) + 1));
        starts.take_while(|&at| !matches!(self.text(at), ")" | "]" | "}" | ""))
    }

    pub fn lines(&self, first: usize, last: usize) -> RangeInclusive<u32> {
        *self.0[first].lines.start()..=*self.0[last].lines.end()
    }

    pub fn begins_line(&self, at: usize) -> bool {
        at == 0 || self.0[at - 1].lines.end() < self.0[at].lines.start()
    }
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The length of the token, the comment or the space with which `source` begins.
fn length(source: &str, first: char, language: Language) -> Option<usize> {
    let is_rust = language == Language::Rust;
    let word = |from: usize| source[from..].find(|c| !is_in_word(c)).map_or(source.len(), |length| from + length);
    let through = |from: usize, end: &str| Some(from + source[from..].find(end)? + end.len());
    match first {
        '/' if source.starts_with("//") => Some(source.find('\n').unwrap_or(source.len())),
        '/' if source.starts_with("/*") && is_rust => nested_comment(source),
        '/' if source.starts_with("/*") => through(2, "*/"),
        '`' => through(1, "`"),
        // A lifetime or a label.
        '\'' if is_rust && word(1) > 1 && !source[word(1)..].starts_with('\'') => Some(word(1)),
        '"' | '\'' => quoted(source, first),
        _ if is_in_word(first) => {
            let (prefix, rest) = source.split_at(word(0));
            let hashes = &rest[..rest.len() - rest.trim_start_matches('#').len()];
            let after = prefix.len() + hashes.len();
            match is_rust && matches!(prefix, "r" | "br" | "cr") {
                true if source[after..].starts_with('"') => through(after + 1, &format!("\"{hashes}")),
                // A keyword that is used as a name, such as `r#type`.
                true => Some(word(after)),
                false => Some(prefix.len()),
            }
        }
        _ => Some(first.len_utf8()),
    }
}

fn quoted(source: &str, quote: char) -> Option<usize> {
    let mut chars = source.char_indices().skip(1);
    loop {
        match chars.next()? {
            (_, '\\') => _ = chars.next(),
            (at, c) if c == quote => return Some(at + 1),
            _ => {}
        }
    }
}

fn nested_comment(source: &str) -> Option<usize> {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 {
        match source.as_bytes().get(at..at + 2)? {
            b"/*" => (at, depth) = (at + 2, depth + 1),
            b"*/" => (at, depth) = (at + 2, depth - 1),
            _ => at += 1,
        }
    }
    Some(at)
}
