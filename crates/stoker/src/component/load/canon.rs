//! Canonical definitions: lifted and lowered functions, and the builtins of resources.

use std::sync::Arc;

use stoker_module::{Error, Result};
use wasmparser::{self as wp, CanonicalFunction, CanonicalOption, ExternalKind};

use super::flatten::{Flattener, Frame, Item};
use crate::component::plan::{CoreDef, Encoding, FuncDef, Lifted, Lowered, Options, ResourceBuiltin, Trampoline};
use crate::{FuncType, ValType};

/// One takes as little as two bytes in a file, and hundreds once it is linked.
const MAX_TRAMPOLINES: usize = 100_000;

impl<'a> Flattener<'a> {
    pub fn canon(&mut self, frame: &mut Frame<'a>, canon: &CanonicalFunction) -> Result<()> {
        let types = frame.types.types;
        let builtin = |frame: &Frame<'_>, builtin, type_index| {
            let resource = frame.types.resource(types.component_any_type_at(type_index).unwrap_resource().resource());
            resource.map(|resource| Trampoline::Resource { builtin, instance: frame.instance, resource })
        };
        let trampoline = match *canon {
            CanonicalFunction::Lift { core_func_index, type_index, ref options } => {
                let ty = frame.types.func(types.component_any_type_at(type_index).unwrap_func())?;
                let (options, post_return) = self.options(frame, options);
                let func = self.use_core(frame, ExternalKind::Func, core_func_index);
                frame.funcs.push(Item::Func(FuncDef::Lifted(Arc::new(Lifted { ty, options, func, post_return }))));
                return Ok(());
            }
            CanonicalFunction::Lower { func_index, ref options } => {
                let Item::Func(callee) = frame.funcs[func_index as usize].clone() else {
                    unreachable!("only functions are in their index space")
                };
                let ty = frame.types.func(types.component_function_at(func_index))?;
                Trampoline::Lower(Lowered { ty, options: self.options(frame, options).0 }, callee)
            }
            CanonicalFunction::ResourceNew { resource } => builtin(frame, ResourceBuiltin::New, resource)?,
            CanonicalFunction::ResourceRep { resource } => builtin(frame, ResourceBuiltin::Rep, resource)?,
            CanonicalFunction::ResourceDrop { resource } => builtin(frame, ResourceBuiltin::Drop, resource)?,
            _ => unreachable!("the validator refuses the builtins of later features"),
        };
        if self.plan.trampolines.len() == MAX_TRAMPOLINES {
            let message =
                format!("a component may not have more than {MAX_TRAMPOLINES} lowered functions and builtins");
            return Err(Error::limit(message, 0));
        }
        let core_funcs = frame.core(ExternalKind::Func);
        let ty = types[types.core_function_at(core_funcs.len() as u32)].unwrap_func();
        core_funcs.push(CoreDef::Trampoline(self.plan.trampolines.len() as u32));
        let ty = FuncType::new(ty.params().iter().map(flat_type), ty.results().iter().map(flat_type));
        self.plan.trampolines.push((ty, trampoline));
        Ok(())
    }

    /// Also returns the post-return function.
    fn options(&mut self, frame: &mut Frame<'a>, given: &[CanonicalOption]) -> (Options, Option<u32>) {
        let mut options = Options { instance: frame.instance, encoding: Encoding::Utf8, memory: None, realloc: None };
        let mut post_return = None;
        for option in given {
            match *option {
                CanonicalOption::UTF8 => options.encoding = Encoding::Utf8,
                CanonicalOption::UTF16 => options.encoding = Encoding::Utf16,
                CanonicalOption::CompactUTF16 => options.encoding = Encoding::Latin1OrUtf16,
                CanonicalOption::Memory(it) => options.memory = Some(self.use_core(frame, ExternalKind::Memory, it)),
                CanonicalOption::Realloc(it) => options.realloc = Some(self.use_core(frame, ExternalKind::Func, it)),
                CanonicalOption::PostReturn(it) => post_return = Some(self.use_core(frame, ExternalKind::Func, it)),
                _ => unreachable!("the validator refuses the options of later features"),
            }
        }
        (options, post_return)
    }

    /// Lists a core function or memory as one that glue uses, and returns its place in that list.
    pub fn use_core(&mut self, frame: &mut Frame<'a>, kind: ExternalKind, index: u32) -> u32 {
        let def = frame.core(kind)[index as usize];
        let list = if kind == ExternalKind::Memory { &mut self.plan.memories } else { &mut self.plan.funcs };
        *self.used.entry(def).or_insert_with(|| {
            list.push(def);
            list.len() as u32 - 1
        })
    }
}

fn flat_type(ty: &wp::ValType) -> ValType {
    match ty {
        wp::ValType::I32 => ValType::I32,
        wp::ValType::I64 => ValType::I64,
        wp::ValType::F32 => ValType::F32,
        wp::ValType::F64 => ValType::F64,
        _ => unreachable!("the canonical ABI passes only numbers"),
    }
}
