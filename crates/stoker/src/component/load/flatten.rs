//! Instantiating a component symbolically, so that no nesting is left in its plan.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use stoker_module::{Error, Result};
use wasmparser::component_types::{ComponentAnyTypeId, ComponentEntityType};
use wasmparser::{self as wp, ComponentExternalKind as Kind, ComponentOuterAliasKind as OuterKind, ExternalKind};

use super::convert::{Budget, Converter};
use super::read::{Definition, File, Statement};
use crate::component::plan::{CoreDef, CoreInstance, FuncDef, ModuleDef, Nesting, Plan, ResourceDef, Step};

/// How deep instantiations may nest. This walk recurses.
const MAX_DEPTH: usize = 100;
/// How many instances, of modules and of components, a component may make. Each level of nesting can multiply them.
const MAX_INSTANCES: usize = 10_000;

/// What is in one of a component's index spaces.
#[derive(Clone)]
pub(super) enum Item {
    Module(ModuleDef),
    /// `None` if it is the host's.
    Component(Option<Closure>),
    /// Its place in [`Flattener::instances`].
    Instance(usize),
    Func(FuncDef),
    Resource(u32),
    Type,
}

pub(super) type Items<'a> = BTreeMap<&'a str, Item>;

/// A component, and the scope in which it was defined.
#[derive(Clone, Copy)]
pub(super) struct Closure {
    definition: usize,
    scope: u32,
}

/// The index spaces that an inner component can alias. They outlast the walk of their component instance.
#[derive(Default)]
struct Scope {
    outer: Option<u32>,
    modules: Vec<Item>,
    components: Vec<Item>,
}

/// The other index spaces of one component instance.
pub(super) struct Frame<'a> {
    pub instance: u32,
    depth: usize,
    pub types: Converter<'a>,
    pub funcs: Vec<Item>,
    instances: Vec<Item>,
    core_instances: Vec<CoreInstance>,
    /// Functions, tables, memories, globals and tags.
    core: [Vec<CoreDef>; 5],
}

impl Frame<'_> {
    pub fn core(&mut self, kind: ExternalKind) -> &mut Vec<CoreDef> {
        &mut self.core[match kind {
            ExternalKind::Func | ExternalKind::FuncExact => 0,
            ExternalKind::Table => 1,
            ExternalKind::Memory => 2,
            ExternalKind::Global => 3,
            ExternalKind::Tag => 4,
        }]
    }
}

pub(super) struct Flattener<'a> {
    file: &'a File<'a>,
    pub plan: Plan,
    budget: &'a Budget,
    /// One for each of the plan's component instances.
    scopes: Vec<Scope>,
    /// The exports of each instance that is not a core one. Were they held by each other, a long chain would overflow the
    /// stack as it was dropped.
    pub instances: Vec<Items<'a>>,
    core_exports: HashMap<(u32, &'a str), u32>,
    /// Where each is among the plan's functions or its memories.
    pub used: HashMap<CoreDef, u32>,
    pub imported_funcs: u32,
    pub imported_modules: u32,
}

pub(super) fn flatten(file: &File<'_>) -> Result<Plan> {
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);

    let mut flattener = Flattener {
        file,
        plan: Plan { id: NEXT_ID.fetch_add(1, Relaxed), ..Plan::default() },
        budget: &Budget::new(),
        scopes: Vec::new(),
        instances: Vec::new(),
        core_exports: HashMap::new(),
        used: HashMap::new(),
        imported_funcs: 0,
        imported_modules: 0,
    };
    let mut frame = flattener.open(file.root(), None, None)?;
    let exports = flattener.run(&mut frame, file.root(), None)?;
    flattener.describe(&mut frame, file.root(), &exports)?;
    Ok(flattener.plan)
}

impl<'a> Flattener<'a> {
    fn open(
        &mut self,
        definition: &'a Definition<'a>,
        outer: Option<u32>,
        parent: Option<&Frame<'a>>,
    ) -> Result<Frame<'a>> {
        let (instance, depth) = (self.plan.instances.len() as u32, parent.map_or(0, |parent| parent.depth + 1));
        if depth > MAX_DEPTH {
            let message = format!("instances of components may not be nested more than {MAX_DEPTH} deep");
            return Err(Error::limit(message, definition.offset));
        }
        self.budget.spend(definition.size)?;
        self.plan.instances.push(Nesting { parent: parent.map(|parent| parent.instance), end: 0 });
        self.scopes.push(Scope { outer, ..Scope::default() });
        Ok(Frame {
            instance,
            depth,
            types: Converter::new(definition.types.as_ref(), self.plan.id, self.budget),
            funcs: Vec::new(),
            instances: Vec::new(),
            core_instances: Vec::new(),
            core: Default::default(),
        })
    }

    fn check_instance_count(&self) -> Result<()> {
        match self.instances.len() + self.plan.steps.len() < MAX_INSTANCES {
            true => Ok(()),
            false => Err(Error::limit(format!("a component may not make more than {MAX_INSTANCES} instances"), 0)),
        }
    }

    pub fn add_instance(&mut self, exports: Items<'a>) -> Result<Item> {
        self.check_instance_count()?;
        self.instances.push(exports);
        Ok(Item::Instance(self.instances.len() - 1))
    }

    /// An export that the validator has found in an instance.
    fn export(&self, instance: &Item, name: &str) -> &Item {
        let Item::Instance(index) = *instance else { unreachable!("only an instance has exports") };
        &self.instances[index][name]
    }

    /// Learns what the resources in an item's type stand for.
    fn bind(&self, frame: &mut Frame<'a>, ty: ComponentEntityType, item: &Item) -> Result<()> {
        match (ty, item) {
            (ComponentEntityType::Type { created: ComponentAnyTypeId::Resource(id), .. }, Item::Resource(index)) => {
                frame.types.resources.insert(id.resource(), *index);
                Ok(())
            }
            (ComponentEntityType::Instance(id), _) => {
                let mut exports = frame.types.instance_exports(id)?;
                exports.try_for_each(|(name, ty)| self.bind(frame, ty, self.export(item, name)))
            }
            _ => Ok(()),
        }
    }

    /// Carries out a component's statements, and returns its exports. With no `arguments`, its imports are the host's.
    fn run(
        &mut self,
        frame: &mut Frame<'a>,
        definition: &'a Definition<'a>,
        arguments: Option<&Items<'a>>,
    ) -> Result<Items<'a>> {
        let mut exports = Items::new();
        for statement in &definition.statements {
            match statement {
                Statement::Module(index) => self.push(frame, Item::Module(ModuleDef::Own(*index))),
                Statement::Component(definition) => {
                    self.push(frame, Item::Component(Some(Closure { definition: *definition, scope: frame.instance })));
                }
                Statement::CoreInstance(instance) => {
                    let instance = self.core_instance(frame, instance)?;
                    frame.core_instances.push(instance);
                }
                Statement::Instance(instance) => {
                    let exports = self.instance(frame, instance)?;
                    let item = self.add_instance(exports)?;
                    let ty = definition.types.component_instance_at(frame.instances.len() as u32);
                    self.bind(frame, ComponentEntityType::Instance(ty), &item)?;
                    self.push(frame, item);
                }
                Statement::Alias(alias) => self.alias(frame, alias),
                Statement::Resource { type_index, destructor } => {
                    let destructor = destructor.map(|func| self.use_core(frame, ExternalKind::Func, func));
                    let id = definition.types.component_any_type_at(*type_index).unwrap_resource();
                    self.add_resource(
                        frame,
                        id.resource(),
                        ResourceDef::Defined { instance: frame.instance, destructor },
                    );
                }
                Statement::Canon(canon) => self.canon(frame, canon)?,
                Statement::Import(import) => {
                    let (name, ty) = (import.name.name, definition.import_type(import));
                    let item = match arguments {
                        Some(arguments) => arguments[name].clone(),
                        None => self.import(frame, ty)?,
                    };
                    self.bind(frame, ty, &item)?;
                    self.push(frame, item);
                }
                Statement::Export(export) => {
                    let item = self.item(frame, export.kind, export.index)?;
                    self.bind(frame, definition.export_type(export), &item)?;
                    exports.insert(export.name.name, item.clone());
                    self.push(frame, item);
                }
            }
        }
        self.plan.instances[frame.instance as usize].end = self.plan.instances.len() as u32;
        Ok(exports)
    }

    fn push(&mut self, frame: &mut Frame<'a>, item: Item) {
        let scope = &mut self.scopes[frame.instance as usize];
        match item {
            Item::Module(_) => scope.modules.push(item),
            Item::Component(_) => scope.components.push(item),
            Item::Instance(_) => frame.instances.push(item),
            Item::Func(_) => frame.funcs.push(item),
            Item::Resource(_) | Item::Type => {}
        }
    }

    fn item(&self, frame: &Frame<'a>, kind: Kind, index: u32) -> Result<Item> {
        let scope = &self.scopes[frame.instance as usize];
        let space = match kind {
            Kind::Module => &scope.modules,
            Kind::Component => &scope.components,
            Kind::Instance => &frame.instances,
            Kind::Func => &frame.funcs,
            Kind::Type => match frame.types.types.component_any_type_at(index) {
                ComponentAnyTypeId::Resource(id) => return frame.types.resource(id.resource()).map(Item::Resource),
                _ => return Ok(Item::Type),
            },
            Kind::Value => unreachable!("the validator refuses values"),
        };
        Ok(space[index as usize].clone())
    }

    fn instance(&mut self, frame: &Frame<'a>, instance: &'a wp::ComponentInstance<'a>) -> Result<Items<'a>> {
        match instance {
            wp::ComponentInstance::FromExports(exports) => {
                exports.iter().map(|it| Ok((it.name.name, self.item(frame, it.kind, it.index)?))).collect()
            }
            wp::ComponentInstance::Instantiate { component_index, args } => {
                let Item::Component(Some(closure)) = self.item(frame, Kind::Component, *component_index)? else {
                    return Err(Error::unsupported("instantiating a component that the host supplies", 0));
                };
                let arguments = args.iter().map(|it| Ok((it.name, self.item(frame, it.kind, it.index)?)));
                let arguments = arguments.collect::<Result<_>>()?;
                let definition = &self.file.components[closure.definition];
                let mut inner = self.open(definition, Some(closure.scope), Some(frame))?;
                self.run(&mut inner, definition, Some(&arguments))
            }
        }
    }

    fn core_instance(&mut self, frame: &mut Frame<'a>, instance: &wp::Instance<'a>) -> Result<CoreInstance> {
        match instance {
            wp::Instance::FromExports(exports) => {
                let exports = exports.iter().map(|it| (it.name.into(), frame.core(it.kind)[it.index as usize]));
                Ok(CoreInstance::Bundled(Arc::new(exports.collect())))
            }
            wp::Instance::Instantiate { module_index, args } => {
                let Item::Module(module) = self.item(frame, Kind::Module, *module_index)? else {
                    unreachable!("only modules are in their index space")
                };
                self.check_instance_count()?;
                if let ModuleDef::Own(index) = module {
                    self.budget.spend(self.file.modules[index as usize].imports_size)?;
                }
                let arguments = args.iter().map(|it| (it.name.into(), frame.core_instances[it.index as usize].clone()));
                self.plan.steps.push(Step { instance: frame.instance, module, arguments: arguments.collect() });
                Ok(CoreInstance::Instantiated(self.plan.steps.len() as u32 - 1))
            }
        }
    }

    fn alias(&mut self, frame: &mut Frame<'a>, alias: &wp::ComponentAlias<'a>) {
        match *alias {
            wp::ComponentAlias::InstanceExport { instance_index, name, .. } => {
                let item = self.export(&frame.instances[instance_index as usize], name).clone();
                self.push(frame, item);
            }
            wp::ComponentAlias::CoreInstanceExport { kind, instance_index, name } => {
                let def = match &frame.core_instances[instance_index as usize] {
                    CoreInstance::Bundled(exports) => exports[name],
                    &CoreInstance::Instantiated(instance) => {
                        CoreDef::Export(*self.core_exports.entry((instance, name)).or_insert_with(|| {
                            self.plan.core_exports.push((instance, name.into()));
                            self.plan.core_exports.len() as u32 - 1
                        }))
                    }
                };
                frame.core(kind).push(def);
            }
            wp::ComponentAlias::Outer { kind, count, index } => {
                let outward = |scope: &Scope, _| &self.scopes[scope.outer.expect("it has been validated") as usize];
                let scope = (0..count).fold(&self.scopes[frame.instance as usize], outward);
                let item = match kind {
                    OuterKind::CoreModule => scope.modules[index as usize].clone(),
                    OuterKind::Component => scope.components[index as usize].clone(),
                    OuterKind::CoreType | OuterKind::Type => Item::Type,
                };
                self.push(frame, item);
            }
        }
    }
}
