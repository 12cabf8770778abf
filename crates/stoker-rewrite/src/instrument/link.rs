//! Joining the program and the runtime into one module.

use std::collections::HashMap;

use stoker_module::{Entity, Module};
use wasm_encoder as we;
use wasm_encoder::reencode::Reencode;
use wasmparser::{self as wp, Payload};

use super::counts::{EXITED, RETURNED};
use super::host::{self, Status};
use super::indices::{CounterSlots, Indices, Relocator, Result};
use super::plan::Probe;
use super::runtime::{Runtime, SECTION};
use super::sections::Sections;
use super::survey::Survey;
use super::{HOST_EXPORTS, Storage, body};

pub(super) fn link(
    module: &Module,
    survey: &Survey,
    probes: &[Vec<Probe>],
    runtime: &Runtime,
    wasi_memory: Option<u32>,
) -> Result<Vec<u8>> {
    let parsed = Module::parse(Box::new(runtime.bytes.clone())).expect("the runtime is valid");
    let mut relocator = Relocator { module, imports: parsed.imported.functions, wasi_memory };
    let mut symbols = HashMap::new();
    for export in &parsed.exports {
        let index = match export.entity {
            Entity::Func(function) => relocator.function_index(function)?,
            Entity::Global(global) => relocator.global_index(global)?,
            _ => continue,
        };
        symbols.insert(export.name.as_str(), index);
    }

    let exits: HashMap<u32, Status> = module.imports.iter().filter_map(|import| host::exit(module, import)).collect();
    // A wrapper has the type that its import declares. Unless that is final, the function itself may be of a subtype, which
    // casts and indirect calls must still see.
    let is_exact = |function: u32| module.definitions[module.functions[function as usize] as usize].is_final;
    let needs_wrapper = |&it: &u32| survey.is_address_taken[it as usize] && is_exact(it) || exits.contains_key(&it);
    let wrapped = (0..module.imported.functions).filter(needs_wrapper);
    let first_wrapper = (module.functions.len() + parsed.functions.len()) as u32;
    let indices = Indices {
        slots: match runtime.storage {
            Storage::Globals => CounterSlots::Globals(relocator.global_index(0)?),
            Storage::Memory => CounterSlots::Memory(relocator.memory_index(parsed.imported.memories)?),
        },
        site: symbols["site"],
        count_arm: symbols["count_arm"],
        record_target: symbols["record_target"],
        imported: module.imported.functions,
        added_imports: parsed.imported.functions,
        wrappers: wrapped.zip(first_wrapper..).collect(),
    };

    let mut sections = Sections::default();
    sections.add(module.bytes(), &mut &indices, |_| true)?;
    sections.add_custom(module.bytes(), &indices)?;
    for (function, probes) in module.defined_functions().zip(probes) {
        sections.code.raw(&body::rewrite(module, function, probes, survey, &indices));
    }
    if wasi_memory.is_some() && module.memories.is_empty() {
        let page = we::MemoryType { minimum: 1, maximum: None, memory64: false, shared: false, page_size_log2: None };
        sections.memories.memory(page);
    }
    sections.add(&runtime.bytes, &mut relocator, |import| matches!(import.ty, wp::TypeRef::Func(_)))?;
    for payload in wp::Parser::new(0).parse_all(&runtime.bytes) {
        if let Payload::CodeSectionEntry(body) = payload? {
            relocator.parse_function_body(&mut sections.code, body)?;
        }
    }

    for &import in indices.wrappers.keys() {
        let before = |code: &mut we::InstructionSink<'_>| {
            indices.record_target(code, import);
            if let Some(status) = exits.get(&import) {
                status.read(code);
                code.i64_extend_i32_u().i64_const(EXITED.cast_signed()).i64_add().call(symbols["end"]);
            }
        };
        sections.add_wrapper(module, import, import, before, |_| {});
    }
    // A host need not offer WASI until it calls `_start`, so a command's start function waits for the first call too. If it
    // ran sooner and trapped, an earlier run's counts would stay.
    let is_command = module.exports.iter().any(|it| it.name == "_start" && matches!(it.entity, Entity::Func(_)));
    let start = sections.start.take_if(|_| is_command && wasi_memory.is_some());
    let mut next_wrapper = first_wrapper + indices.wrappers.len() as u32;
    let mut wrap_export = |sections: &mut Sections<'_>, function: u32, ends_program: bool| {
        let before = |code: &mut we::InstructionSink<'_>| {
            code.call(symbols["enter"]).if_(we::BlockType::Empty);
            if let Some(start) = &start {
                code.call(start.function_index);
            }
            code.end();
        };
        let after = |code: &mut we::InstructionSink<'_>| {
            code.call(symbols["leave"]);
            if ends_program {
                code.i64_const(RETURNED.cast_signed()).call(symbols["end"]);
            }
        };
        sections.add_wrapper(module, function, indices.function(function), before, after);
        // Its export may have been all that allowed a `ref.func` of it.
        if survey.has_ref_func {
            sections.elements.declared(we::Elements::Functions(vec![indices.function(function)].into()));
        }
        next_wrapper += 1;
        next_wrapper - 1
    };
    let mut wrapped_exports = HashMap::new();
    for export in &module.exports {
        let (kind, index) = match export.entity {
            Entity::Func(function) if export.name == "_start" => {
                (we::ExportKind::Func, wrap_export(&mut sections, function, true))
            }
            Entity::Func(function) if function >= module.imported.functions => {
                let wrapper = wrapped_exports.entry(function);
                (we::ExportKind::Func, *wrapper.or_insert_with(|| wrap_export(&mut sections, function, false)))
            }
            Entity::Func(function) => (we::ExportKind::Func, indices.function(function)),
            Entity::Table(table) => (we::ExportKind::Table, table),
            Entity::Memory(memory) => (we::ExportKind::Memory, memory),
            Entity::Global(global) => (we::ExportKind::Global, global),
            Entity::Tag(tag) => (we::ExportKind::Tag, tag),
        };
        sections.exports.export(&export.name, kind, index);
    }
    if let Some(memory) = wasi_memory.filter(|_| module.exports.iter().all(|export| export.name != "memory")) {
        sections.exports.export("memory", we::ExportKind::Memory, memory);
    }
    for (name, &function) in HOST_EXPORTS.into_iter().filter_map(|name| Some((name, symbols.get(name)?))) {
        sections.exports.export(name, we::ExportKind::Func, function);
    }
    if let Some(description) = &runtime.description {
        sections.custom.push(we::CustomSection { name: SECTION.into(), data: description.as_bytes().into() });
    }
    Ok(sections.finish())
}
