//! A component once its nesting has been resolved: a list of core modules to instantiate, and the glue between them.
//!
//! A number here is an index into one of the plan's own lists.

use std::sync::Arc;

use super::names::Names;
use super::types::{ComponentFunc, ComponentInstance, ComponentItem};
use crate::FuncType;

#[derive(Default)]
pub(super) struct Plan {
    /// No other component in the process has it.
    pub id: u64,
    /// The functions and the modules among them are numbered in this order, depth first.
    pub imports: ComponentInstance,
    pub exports: ComponentInstance,
    pub export_names: Names<u32>,
    pub exported: Vec<(ComponentItem, Export)>,
    /// The outermost component instance and then all those within it, depth first.
    pub instances: Vec<Nesting>,
    /// Each makes the core instance with its index.
    pub steps: Vec<Step>,
    pub resources: Vec<ResourceDef>,
    pub trampolines: Vec<(FuncType, Trampoline)>,
    /// A core instance and the name of one of its exports.
    pub core_exports: Vec<(u32, Box<str>)>,
    /// The core functions that glue calls, and the memories that it uses.
    pub funcs: Vec<CoreDef>,
    pub memories: Vec<CoreDef>,
}

/// Where a component instance is in the tree of them.
#[derive(Clone, Copy)]
pub(super) struct Nesting {
    pub parent: Option<u32>,
    /// The first instance after it that is not within it.
    pub end: u32,
}

/// The instantiation of a core module.
pub(super) struct Step {
    /// The component instance that it is part of.
    pub instance: u32,
    pub module: ModuleDef,
    pub arguments: Names<CoreInstance>,
}

#[derive(Clone, Copy)]
pub(super) enum ModuleDef {
    /// One of those in the component's file.
    Own(u32),
    Imported(u32),
}

#[derive(Clone)]
pub(super) enum CoreInstance {
    Instantiated(u32),
    Bundled(Arc<Names<CoreDef>>),
}

/// A core function, table, memory, global or tag.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum CoreDef {
    Export(u32),
    Trampoline(u32),
}

/// A core function that is implemented by glue.
pub(super) enum Trampoline {
    Lower(Lowered, FuncDef),
    Resource { builtin: ResourceBuiltin, instance: u32, resource: u32 },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ResourceBuiltin {
    New,
    Rep,
    Drop,
}

#[derive(Clone, Copy)]
pub(super) enum ResourceDef {
    Imported,
    Defined { instance: u32, destructor: Option<u32> },
}

#[derive(Clone)]
pub(super) enum FuncDef {
    Imported(u32),
    Lifted(Arc<Lifted>),
}

/// A `canon lift`.
pub(super) struct Lifted {
    pub ty: ComponentFunc,
    pub options: Options,
    pub func: u32,
    pub post_return: Option<u32>,
}

/// The caller's side of a `canon lower`.
#[derive(Clone)]
pub(super) struct Lowered {
    pub ty: ComponentFunc,
    pub options: Options,
}

/// How one side of a call keeps its values.
#[derive(Clone, Copy)]
pub(super) struct Options {
    pub instance: u32,
    pub encoding: Encoding,
    pub memory: Option<u32>,
    pub realloc: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Encoding {
    Utf8,
    Utf16,
    Latin1OrUtf16,
}

pub(super) enum Export {
    Func(FuncDef),
    Instance(Names<u32>),
    Module(ModuleDef),
    /// Its type says all that there is to know.
    Other,
}
