//! `--invoke`: arguments from the command line, and results as text.

use std::ffi::OsString;

use anyhow::{Context, bail};
use stoker::{AsContext, ExternType, FuncType, Module, Val, ValType};

/// The type of the function that `module` exports as `name`.
fn exported_function(module: &Module, name: &str) -> anyhow::Result<FuncType> {
    let functions =
        module.exports().filter_map(|(name, ty)| if let ExternType::Func(ty) = ty { Some((name, ty)) } else { None });
    let mut others = Vec::new();
    for (exported, ty) in functions {
        if exported == name {
            return Ok(ty);
        }
        others.push(exported);
    }
    match others.len() {
        1..=10 => bail!("no function is exported as {name:?}; there are {others:?}"),
        _ => bail!("no function is exported as {name:?}"),
    }
}

/// A program's arguments reach it through WASI, so `_start` can have no parameters.
pub fn check_start(module: &Module) -> anyhow::Result<()> {
    match exported_function(module, "_start") {
        Ok(ty) if !ty.params().is_empty() => {
            bail!("`_start` has the type {ty}; pass it arguments with --invoke _start")
        }
        _ => Ok(()),
    }
}

/// The values to call an export with. Any words left over are for the program to read as WASI arguments.
pub fn arguments(module: &Module, name: &str, words: &[OsString]) -> anyhow::Result<Vec<Val>> {
    let ty = exported_function(module, name)?;
    if words.len() < ty.params().len() {
        let (needed, plural) = (ty.params().len(), if ty.params().len() == 1 { "" } else { "s" });
        bail!("{name:?} has the type {ty}, so it needs {needed} argument{plural}, not {}", words.len());
    }
    let convert = |(index, (&ty, word)): (usize, (&ValType, &OsString))| {
        let value = word.to_str().and_then(|word| parse(ty, word));
        value.with_context(|| format!("argument {} of {name:?} must be of type {ty}, and {word:?} is not", index + 1))
    };
    ty.params().iter().zip(words).enumerate().map(convert).collect()
}

fn parse(ty: ValType, word: &str) -> Option<Val> {
    Some(match ty {
        ValType::I32 => Val::I32(integer(word, 32)? as i32),
        ValType::I64 => Val::I64(integer(word, 64)? as i64),
        ValType::V128 => Val::V128(integer(word, 128)?),
        ValType::F32 => word.parse::<f32>().ok()?.into(),
        ValType::F64 => word.parse::<f64>().ok()?.into(),
        ValType::Ref(_) => Val::default_for(ty).filter(|_| word == "null")?,
    })
}

/// A decimal or hexadecimal integer that fits `bits`, whether signed or unsigned.
fn integer(word: &str, bits: u32) -> Option<u128> {
    let (negative, digits) = (word.starts_with('-'), word.strip_prefix(['-', '+']).unwrap_or(word));
    let (digits, radix) = digits.strip_prefix("0x").map_or((digits, 10), |hex| (hex, 16));
    // `from_str_radix` would accept a second sign.
    let magnitude = u128::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    match negative {
        true => (magnitude <= 1 << (bits - 1)).then(|| magnitude.wrapping_neg()),
        false => (magnitude <= u128::MAX >> (128 - bits)).then_some(magnitude),
    }
}

pub fn display(value: Val, store: &impl AsContext) -> String {
    match value {
        Val::I32(value) => value.to_string(),
        Val::I64(value) => value.to_string(),
        Val::F32(bits) => f32::from_bits(bits).to_string(),
        Val::F64(bits) => f64::from_bits(bits).to_string(),
        Val::V128(bits) => bits.to_string(),
        Val::FuncRef(None) => "<null funcref>".into(),
        Val::FuncRef(Some(_)) => "<funcref>".into(),
        Val::ExternRef(None) => "<null externref>".into(),
        Val::ExternRef(Some(_)) => "<externref>".into(),
        Val::AnyRef(None) => "<null anyref>".into(),
        Val::AnyRef(Some(any)) => match any.as_i31(store) {
            Some(value) => format!("<i31 {value}>"),
            None if any.is_struct(store) => "<struct>".into(),
            None if any.is_array(store) => "<array>".into(),
            None => "<anyref>".into(),
        },
        Val::ExnRef(None) => "<null exnref>".into(),
        Val::ExnRef(Some(_)) => "<exnref>".into(),
        other => format!("{other:?}"),
    }
}
