//! A call of an export, as text.

use wasm_wave::untyped::UntypedFuncCall;

use super::Val;
use crate::component::types::{ComponentItem, abridged};
use crate::component::{Component, ComponentExportIndex};
use crate::{Error, Result};

impl Component {
    /// Reads a call of an exported function, as in `greet("you")`, and returns the function and its arguments.
    ///
    /// A function of an exported interface is `example:hello/api.greet@1.0.0` or `example:hello/api@1.0.0#greet`. Its package,
    /// interface and version may be left out, if no other function is then named.
    pub fn parse_call(&self, text: &str) -> Result<(ComponentExportIndex, Vec<Val>)> {
        let not_a_call = || Error::usage(format!("expected a call with parentheses, as in `greet(\"you\")`: {text:?}"));
        let (name, arguments) = text.split_at(text.find('(').ok_or_else(not_a_call)?);
        let index = self.find_func(name.trim())?;
        let Some((ComponentItem::ComponentFunc(ty), _)) = self.export(index) else { unreachable!("it is a function") };

        // The parser knows fewer kinds of name. This one is as long, so that its errors give the right positions.
        let call = "f".repeat(name.len()) + arguments;
        let values = UntypedFuncCall::parse(&call).and_then(|call| call.to_wasm_params(ty.params.member_types()));
        let wrong = |error| Error::usage(format!("wrong arguments for {:?}, a {}: {error}", name.trim(), abridged(ty)));
        Ok((index, values.map_err(wrong)?))
    }

    fn find_func(&self, name: &str) -> Result<ComponentExportIndex> {
        let func = |instance: Option<&ComponentExportIndex>, name| match self.get_export(instance, name)? {
            (ComponentItem::ComponentFunc(_), index) => Some(index),
            _ => None,
        };
        if let Some(index) = func(None, name) {
            return Ok(index);
        }
        let (interface, func_name) = split_name(name);
        if let Some(index) = interface.as_ref().and_then(|it| self.get_export_index(None, it)) {
            return func(Some(&index), func_name).ok_or_else(|| no_function(name));
        }
        let is_named = |full: &str| {
            let Some(short) = interface.as_deref() else { return true };
            let unversioned = full.split('@').next().unwrap_or(full);
            [unversioned, full].iter().any(|it| *it == short || it.rsplit('/').next() == Some(short))
        };
        let interfaces = self.exports().map(|export| export.0).filter(|full| is_named(full));
        let found =
            interfaces.filter_map(|full| Some((full, func(Some(&self.get_export_index(None, full)?), func_name)?)));
        match &Vec::from_iter(found)[..] {
            [] => Err(no_function(name)),
            [(_, index)] => Ok(*index),
            several => {
                let names = Vec::from_iter(several.iter().map(|(full, _)| format!("{full}#{func_name}")));
                Err(Error::usage(format!("{name:?} could be any of these: {}", names.join(", "))))
            }
        }
    }
}

fn no_function(name: &str) -> Error {
    Error::usage(format!("the component exports no function named {name:?}"))
}

/// The interface, with its version, and the function.
fn split_name(name: &str) -> (Option<String>, &str) {
    if let Some((interface, func)) = name.split_once('#') {
        return (Some(interface.into()), func);
    }
    let (unversioned, version) = name.split_at(name.find('@').unwrap_or(name.len()));
    match unversioned.split_once('.') {
        // As in `[static]counter.new`, which is one name.
        Some((interface, func)) if !interface.starts_with('[') => (Some(format!("{interface}{version}")), func),
        _ => (None, name),
    }
}
