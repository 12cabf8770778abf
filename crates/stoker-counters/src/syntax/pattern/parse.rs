//! The syntax of patterns.

use super::glob::{Glob, Token};
use crate::syntax::error::Fault;

/// Returns whether the pattern is negated, and its alternatives.
pub(super) fn parse(source: &str) -> Result<(bool, Vec<Glob>), Fault> {
    let mut parser = Parser { source, at: 0 };
    // The `^` may stand on either side of an opening brace.
    let negated_outside = parser.eat('^');
    let brace = parser.at;
    if parser.eat('{') {
        parser.source = strip_closing_brace(source)
            .ok_or(Fault::new(brace, r"this `{` needs a `}` at the very end; write `\{` to match a brace"))?;
    }
    let negated = negated_outside || parser.eat('^');
    let mut alternatives = vec![parser.alternative()?];
    while parser.eat('|') || parser.eat(',') {
        alternatives.push(parser.alternative()?);
    }
    Ok((negated, alternatives))
}

fn strip_closing_brace(source: &str) -> Option<&str> {
    let inner = source.strip_suffix('}')?;
    let backslashes = inner.bytes().rev().take_while(|&byte| byte == b'\\').count();
    backslashes.is_multiple_of(2).then_some(inner)
}

struct Parser<'a> {
    source: &'a str,
    at: usize,
}

impl Parser<'_> {
    fn rest(&self) -> &str {
        &self.source[self.at..]
    }

    fn eat(&mut self, expected: char) -> bool {
        let found = self.rest().starts_with(expected);
        if found {
            self.at += expected.len_utf8();
        }
        found
    }

    /// One character, escaped or not. `None` at the end.
    fn literal(&mut self) -> Result<Option<char>, Fault> {
        let start = self.at;
        let escaped = self.eat('\\');
        let c = self.rest().chars().next();
        self.at += c.map_or(0, char::len_utf8);
        if escaped && c.is_none() { Err(Fault::new(start, r"this `\` has nothing to escape")) } else { Ok(c) }
    }

    fn alternative(&mut self) -> Result<Glob, Fault> {
        let mut tokens = Vec::new();
        while let Some(token) = self.token()? {
            tokens.push(token);
        }
        if tokens.is_empty() {
            return Err(Fault::new(self.at, "expected something to match; `*` matches everything"));
        }
        Ok(Glob(tokens))
    }

    /// `None` at the end of the alternative.
    fn token(&mut self) -> Result<Option<Token>, Fault> {
        let start = self.at;
        Ok(if self.rest().starts_with(['|', ',']) {
            None
        } else if self.eat('*') {
            Some(Token::Star)
        } else if self.eat('?') {
            Some(Token::Any)
        } else if self.eat('[') {
            Some(self.set(start)?)
        } else {
            self.literal()?.map(Token::Literal)
        })
    }

    /// The rest of the set whose `[` is at `open`. A `-` that does not stand between two members is a member.
    fn set(&mut self, open: usize) -> Result<Token, Fault> {
        let unclosed = Fault::new(open, "this `[` is never closed");
        let negated = self.eat('^');
        let mut ranges = Vec::new();
        while !self.eat(']') {
            let start = self.at;
            let low = self.literal()?.ok_or(unclosed)?;
            let is_range = !self.rest().starts_with("-]") && self.eat('-');
            let high = if is_range { self.literal()?.ok_or(unclosed)? } else { low };
            if high < low {
                return Err(Fault::new(start, "this range runs backwards"));
            }
            ranges.push(low..=high);
        }
        if ranges.is_empty() {
            return Err(Fault::new(open, r"this set is empty; write `\[` to match a bracket"));
        }
        Ok(Token::Set { negated, ranges })
    }
}
