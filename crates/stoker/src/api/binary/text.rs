//! Modules and components in the text format.

use stoker_module::Bytes;
use wast::Wat;
use wast::lexer::{Lexer, TokenKind};
use wast::parser::{self, ParseBuffer};

use crate::{Error, ErrorKind, Result};

const MAGIC: &[u8] = b"\0asm";

/// The binary encoding of a module or a component, given either that or its text.
pub(super) fn to_binary(bytes: Bytes) -> Result<Bytes> {
    let refuse = |message: String| Error::new(ErrorKind::Module, message);
    if bytes.is_empty() {
        return Err(refuse("not a WebAssembly module: it is empty".into()));
    }
    if MAGIC.starts_with(&bytes[..bytes.len().min(MAGIC.len())]) {
        return Ok(bytes);
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed || text.contains('\0') {
        let line = text.split(['\0', char::REPLACEMENT_CHARACTER]).next().unwrap_or_default().split('\n').count();
        return Err(refuse(format!(
            "not a WebAssembly module: it does not begin with the binary format's \\0asm, and line {line} is not UTF-8 text"
        )));
    }
    if !cfg!(feature = "component") && is_component(&text) {
        return Err(stoker_module::Error::unsupported("components", 0).into());
    }
    let encode = || parser::parse::<Wat<'_>>(&ParseBuffer::new(&text)?)?.encode();
    let binary = encode().map_err(|error| {
        let (line, column) = error.span().linecol_in(&text);
        refuse(format!("invalid WebAssembly text at line {}, column {}: {}", line + 1, column + 1, error.message()))
    })?;
    Ok(Box::new(binary))
}

fn is_component(text: &str) -> bool {
    let lexer = Lexer::new(text);
    let is_blank = |kind| matches!(kind, TokenKind::Whitespace | TokenKind::LineComment | TokenKind::BlockComment);
    let tokens = lexer.iter(0).map_while(Result::ok).filter(|token| !is_blank(token.kind));
    tokens.take(2).map(|token| token.src(text)).eq(["(", "component"])
}
