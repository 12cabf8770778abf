//! Finding a component's core modules, and what to call them. Running one takes none of this.
//!
//! The bytes need not be valid. Whatever is wrong with a component ends the reading of it.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use stoker_module::{Embedding, Relay};
use stoker_report::MAIN_MODULE;
use wasmparser::{
    CanonicalFunction, Chunk, ComponentAlias, ComponentExternalKind, ComponentName, ComponentOuterAliasKind,
    ComponentTypeRef, ExternalKind, Instance, KnownCustom, Name, NameMap, Parser, Payload, WasmFeatures,
};

/// `wit-component` begins the name of each module that it adds with one of these.
const TOOL_PREFIXES: [&str; 2] = ["wit-component:", "wit-component-"];

pub(super) struct CoreModule {
    pub range: Range<usize>,
    pub embedding: Embedding,
}

/// All that are in a component, at any depth, in the order of the file.
pub(super) fn find(file: &[u8]) -> Vec<CoreModule> {
    let mut modules = Vec::new();
    // Each component's bytes, its index in its parent, and the name that the parent gives it.
    let mut pending = vec![(0..file.len(), None, None)];
    while let Some((range, index, given_name)) = pending.pop() {
        let mut scope = Scope::read(file, range);
        let own_name = |module: &Item<'_>| module_name(file, module.range.clone()?).map(without_build);
        let outer = index.map(|index: usize| {
            let name = given_name.or(scope.name).or_else(|| own_name(scope.modules.iter().find(|it| it.is_defined())?));
            name.map_or_else(|| format!("component{index}"), str::to_owned)
        });
        let has_main = scope.modules.iter().any(|it| it.is_defined() && it.name == Some(MAIN_MODULE));
        let first = scope.modules.iter().position(Item::is_defined).filter(|_| !has_main);
        for (index, module) in scope.modules.iter().enumerate() {
            let Some(range) = module.range.clone() else { continue };
            // A linker names its module after the file, which may change with each build.
            let name = module.name.or((first == Some(index)).then_some(MAIN_MODULE)).or_else(|| own_name(module));
            let name = name.map_or_else(|| format!("module{index}"), without_tool);
            let name = match &outer {
                Some(outer) if name == MAIN_MODULE => outer.clone(),
                Some(outer) => format!("{outer}/{name}"),
                None => name,
            };
            let relays = scope.relays.remove(&(index as u32)).unwrap_or_default();
            modules.push(CoreModule { range, embedding: Embedding { name, relays } });
        }
        let nested = scope.components.into_iter().enumerate();
        pending.extend(nested.filter_map(|(index, it)| Some((it.range?, Some(index), it.name))));
    }
    modules.sort_unstable_by_key(|module| module.range.start);
    number_repeats(&mut modules);
    modules
}

fn without_tool(name: &str) -> String {
    let rest = TOOL_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix));
    rest.filter(|rest| !rest.is_empty()).unwrap_or(name).into()
}

/// A linker's name for a module is that of its file, to which Cargo adds a hash that changes with the compiler and its flags.
fn without_build(name: &str) -> &str {
    let Some(stem) = name.strip_suffix(".wasm").filter(|stem| !stem.is_empty()) else { return name };
    let is_hash = |text: &str| text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    stem.rsplit_once('-').filter(|(rest, last)| !rest.is_empty() && is_hash(last)).map_or(stem, |(rest, _)| rest)
}

/// The second `lib` becomes `lib#2`.
fn number_repeats(modules: &mut [CoreModule]) {
    let (mut taken, mut repeats) = (HashSet::new(), HashMap::new());
    for CoreModule { embedding: Embedding { name, .. }, .. } in modules {
        let stem = name.clone();
        while !taken.insert(name.clone()) {
            let number = repeats.entry(stem.clone()).or_insert(1);
            *number += 1;
            *name = format!("{stem}#{number}");
        }
    }
}

/// The sections of the module or component at `range`. Code, and whatever is nested, is passed over.
fn sections(file: &[u8], range: Range<usize>) -> impl Iterator<Item = Payload<'_>> {
    let mut parser = Parser::new(range.start as u64);
    parser.set_features(WasmFeatures::all());
    let mut rest = &file[range];
    std::iter::from_fn(move || {
        let Ok(Chunk::Parsed { payload, consumed }) = parser.parse(rest, true) else { return None };
        let skipped = match &payload {
            Payload::End(_) => return None,
            Payload::ModuleSection { unchecked_range, .. } | Payload::ComponentSection { unchecked_range, .. } => {
                (unchecked_range.end - unchecked_range.start) as usize
            }
            Payload::CodeSectionStart { size, .. } => {
                parser.skip_section();
                *size as usize
            }
            _ => 0,
        };
        rest = rest.get(consumed + skipped..)?;
        Some(payload)
    })
}

/// What a module's name section calls it.
fn module_name(file: &[u8], range: Range<usize>) -> Option<&str> {
    sections(file, range).find_map(|payload| {
        let Payload::CustomSection(section) = payload else { return None };
        let KnownCustom::Name(mut names) = section.as_known() else { return None };
        let Some(Ok(Name::Module { name, .. })) = names.next() else { return None };
        Some(name).filter(|name| !name.is_empty())
    })
}

/// An entry among a component's modules, or among its components.
#[derive(Default)]
struct Item<'a> {
    /// Absent for an import, an alias or an export.
    range: Option<Range<usize>>,
    name: Option<&'a str>,
}

impl Item<'_> {
    fn at(range: Range<u64>) -> Self {
        Self { range: Some(range.start as usize..range.end as usize), name: None }
    }

    fn is_defined(&self) -> bool {
        self.range.is_some()
    }
}

/// The index spaces of one component, as far as names depend on them.
#[derive(Default)]
struct Scope<'a> {
    name: Option<&'a str>,
    modules: Vec<Item<'a>>,
    components: Vec<Item<'a>>,
    core_instances: Vec<CoreInstance<'a>>,
    /// For each core function that is a shim's, the index of that module and the name of its export.
    core_functions: Vec<Option<(u32, &'a str)>>,
    /// By the index of a shim.
    relays: HashMap<u32, HashMap<String, Relay>>,
}

enum CoreInstance<'a> {
    OfModule(u32),
    /// It has the name and the index of each of its functions, until it is first given to a module.
    OfExports(Vec<(&'a str, u32)>),
}

impl<'a> Scope<'a> {
    fn read(file: &'a [u8], range: Range<usize>) -> Self {
        let mut scope = Self::default();
        let _ = sections(file, range).try_for_each(|payload| scope.read_section(payload));
        scope
    }

    fn read_section(&mut self, payload: Payload<'a>) -> wasmparser::Result<()> {
        match payload {
            Payload::ModuleSection { unchecked_range, .. } => self.modules.push(Item::at(unchecked_range)),
            Payload::ComponentSection { unchecked_range, .. } => self.components.push(Item::at(unchecked_range)),
            Payload::ComponentImportSection(imports) => {
                for import in imports {
                    match import?.ty {
                        ComponentTypeRef::Module(_) => self.modules.push(Item::default()),
                        ComponentTypeRef::Component(_) => self.components.push(Item::default()),
                        _ => {}
                    }
                }
            }
            Payload::ComponentExportSection(exports) => {
                for export in exports {
                    self.add_item(export?.kind);
                }
            }
            Payload::ComponentAliasSection(aliases) => {
                for alias in aliases {
                    self.read_alias(alias?);
                }
            }
            Payload::ComponentCanonicalSection(functions) => {
                for function in functions {
                    if !matches!(function?, CanonicalFunction::Lift { .. }) {
                        self.core_functions.push(None);
                    }
                }
            }
            Payload::InstanceSection(instances) => {
                for instance in instances {
                    self.read_core_instance(instance?);
                }
            }
            Payload::CustomSection(section) => {
                if let KnownCustom::ComponentName(names) = section.as_known() {
                    names.map_while(Result::ok).for_each(|names| self.read_names(names));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn add_item(&mut self, kind: ComponentExternalKind) {
        match kind {
            ComponentExternalKind::Module => self.modules.push(Item::default()),
            ComponentExternalKind::Component => self.components.push(Item::default()),
            _ => {}
        }
    }

    fn read_alias(&mut self, alias: ComponentAlias<'a>) {
        match alias {
            ComponentAlias::InstanceExport { kind, .. } => self.add_item(kind),
            ComponentAlias::Outer { kind: ComponentOuterAliasKind::CoreModule, .. } => {
                self.modules.push(Item::default())
            }
            ComponentAlias::Outer { kind: ComponentOuterAliasKind::Component, .. } => {
                self.components.push(Item::default())
            }
            ComponentAlias::CoreInstanceExport { kind: ExternalKind::Func, instance_index, name } => {
                // A shim's exports are only numbered.
                self.core_functions.push(match self.core_instances.get(instance_index as usize) {
                    Some(&CoreInstance::OfModule(module)) if name.parse::<u32>().is_ok() => Some((module, name)),
                    _ => None,
                });
            }
            _ => {}
        }
    }

    fn read_core_instance(&mut self, instance: Instance<'a>) {
        let instance = match instance {
            Instance::FromExports(exports) => {
                let functions = exports.iter().filter(|export| export.kind == ExternalKind::Func);
                CoreInstance::OfExports(functions.map(|export| (export.name, export.index)).collect())
            }
            Instance::Instantiate { module_index, args } => {
                args.iter().for_each(|arg| self.note_relays(arg.name, arg.index));
                CoreInstance::OfModule(module_index)
            }
        };
        self.core_instances.push(instance);
    }

    /// Notes the functions of shims that are in an instance, which is imported as `module`.
    fn note_relays(&mut self, module: &str, instance: u32) {
        let Some(CoreInstance::OfExports(functions)) = self.core_instances.get_mut(instance as usize) else { return };
        for (name, function) in functions.drain(..) {
            if let Some(&Some((shim, export))) = self.core_functions.get(function as usize) {
                let relay = || Relay { module: module.into(), name: name.into() };
                self.relays.entry(shim).or_default().entry(export.into()).or_insert_with(relay);
            }
        }
    }

    fn read_names(&mut self, names: ComponentName<'a>) {
        let apply = |items: &mut [Item<'a>], names: NameMap<'a>| {
            for naming in names.into_iter().map_while(Result::ok).filter(|naming| !naming.name.is_empty()) {
                if let Some(item) = items.get_mut(naming.index as usize) {
                    item.name = Some(naming.name);
                }
            }
        };
        match names {
            ComponentName::Component { name, .. } if !name.is_empty() => self.name = Some(name),
            ComponentName::CoreModules(names) => apply(&mut self.modules, names),
            ComponentName::Components(names) => apply(&mut self.components, names),
            _ => {}
        }
    }
}
