//! Finding a module's imports by name.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use stoker_counters::Kind;
use stoker_module::COUNTER_MODULE;
use stoker_runtime::{HostFunc, Import};

use super::context::Parts;
use super::func::untyped_host_func;
use super::typed::Seal;
use crate::{
    AsContext, Caller, Error, ErrorKind, Extern, ExternType, Func, FuncType, Global, Instance, IntoFunc, Memory,
    Module, Result, SharedMemory, Table, Tag, Val, ValType, families,
};

/// Definitions by module and name, for stores whose data is a `T`. A later definition replaces an earlier one.
///
/// Host functions and shared memories serve any number of stores. Every other definition belongs to one.
pub struct Linker<T> {
    modules: HashMap<String, HashMap<String, Item>>,
    allows_signals: bool,
    data: PhantomData<fn(T)>,
}

#[derive(Clone)]
enum Item {
    Host(Arc<HostFunc>),
    Extern(Extern),
    SharedMemory(SharedMemory),
}

/// What [`Linker::define`] takes: a [`SharedMemory`], or anything that can be an [`Extern`].
pub struct Definition(Item);

impl<E: Into<Extern>> From<E> for Definition {
    fn from(item: E) -> Self {
        Self(Item::Extern(item.into()))
    }
}

impl From<SharedMemory> for Definition {
    fn from(memory: SharedMemory) -> Self {
        Self(Item::SharedMemory(memory))
    }
}

impl fmt::Debug for Definition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Definition").finish_non_exhaustive()
    }
}

impl<T: 'static> Linker<T> {
    /// A linker that knows only the `stoker:counter` module, through which guests declare debug counters.
    pub fn new() -> Self {
        Self { modules: HashMap::new(), allows_signals: false, data: PhantomData }
    }

    /// Defines some host functions that a [sample's](crate::Config::profile_time) signal may interrupt: they make no system call
    /// that can fail with `EINTR`, or they retry it. That spares each call the two system calls that keep signals from it.
    pub fn allowing_signals(&mut self, define: impl FnOnce(&mut Self)) -> &mut Self {
        let before = std::mem::replace(&mut self.allows_signals, true);
        define(self);
        self.allows_signals = before;
        self
    }

    fn insert_host(&mut self, module: &str, name: &str, mut func: HostFunc) -> &mut Self {
        func.takes_signals = self.allows_signals;
        self.insert(module, name, Item::Host(Arc::new(func)))
    }

    fn insert(&mut self, module: &str, name: &str, definition: Item) -> &mut Self {
        self.modules.entry(module.into()).or_default().insert(name.into(), definition);
        self
    }

    fn find(&self, module: &str, name: &str) -> Option<&Item> {
        self.modules.get(module)?.get(name)
    }

    /// A definition, as something in a store.
    pub fn get(&self, store: &mut impl AsContext<Data = T>, module: &str, name: &str) -> Option<Extern> {
        Some(match self.find(module, name)? {
            Item::Host(func) => Func::from_host(store, func.clone()).into(),
            Item::Extern(item) => *item,
            Item::SharedMemory(memory) => memory.to_extern(store),
        })
    }

    /// Defines something that is in a store, or a shared memory.
    pub fn define(&mut self, module: &str, name: &str, item: impl Into<Definition>) -> &mut Self {
        self.insert(module, name, item.into().0)
    }

    /// Defines a host function, as [`Func::new`] makes one.
    pub fn func_new(
        &mut self,
        module: &str,
        name: &str,
        ty: FuncType,
        func: impl Fn(Caller<'_, T>, &[Val], &mut [Val]) -> Result<()> + Send + Sync + 'static,
    ) -> &mut Self {
        self.insert_host(module, name, untyped_host_func(ty, func))
    }

    /// Defines a host function, as [`Func::wrap`] makes one.
    pub fn func_wrap<Signature>(&mut self, module: &str, name: &str, func: impl IntoFunc<T, Signature>) -> &mut Self {
        self.insert_host(module, name, func.into_host_func(Seal))
    }

    /// Defines each export of an instance under `module`.
    pub fn instance(&mut self, store: &mut impl AsContext<Data = T>, module: &str, instance: Instance) -> &mut Self {
        for (name, _) in instance.module(store).exports() {
            if let Some(export) = instance.get_export(store, name) {
                let item = match export {
                    Extern::SharedMemory(handle) => Item::SharedMemory(SharedMemory::from_handle(store, handle)),
                    other => Item::Extern(other),
                };
                self.insert(module, name, item);
            }
        }
        self
    }

    fn unknown_imports<'m>(&self, module: &'m Module) -> Vec<(&'m str, &'m str, ExternType)> {
        module.imports().filter(|(from, name, _)| *from != COUNTER_MODULE && self.find(from, name).is_none()).collect()
    }

    /// Defines each function that `module` imports and this linker lacks as one that fails when it is called.
    pub fn define_unknown_imports_as_traps(&mut self, module: &Module) -> &mut Self {
        for (from, name, ty) in self.unknown_imports(module) {
            if let ExternType::Func(ty) = ty {
                let message = format!("the unknown import {from:?} {name:?} was called");
                self.func_new(from, name, ty, move |_, _, _| Err(Error::host(&*message)));
            }
        }
        self
    }

    /// Defines whatever `module` imports and this linker lacks as zeros and nulls, or as a function that returns them.
    pub fn define_unknown_imports_as_default_values(
        &mut self,
        store: &mut impl AsContext<Data = T>,
        module: &Module,
    ) -> Result<&mut Self> {
        for (from, name, ty) in self.unknown_imports(module) {
            let default = |ty: ValType| {
                let message = format!("the unknown import {from:?} {name:?} needs a {ty}, which has no default value");
                Val::default_for(ty).ok_or_else(|| Error::new(ErrorKind::Link, message))
            };
            match ty {
                ExternType::Func(ty) => {
                    ty.results().iter().try_for_each(|&result| default(result).map(drop))?;
                    self.func_new(from, name, ty, |_, _, _| Ok(()))
                }
                ExternType::Table(ty) => {
                    self.define(from, name, Table::new(store, ty, default(ValType::Ref(ty.element))?)?)
                }
                ExternType::Memory(limits) if limits.is_shared => {
                    self.define(from, name, SharedMemory::for_linker(&store.parts().1.common.engine, limits)?)
                }
                ExternType::Memory(limits) => self.define(from, name, Memory::new(store, limits)?),
                ExternType::Global(ty) => self.define(from, name, Global::new(store, ty, default(ty.content)?)?),
                ExternType::Tag(ty) => self.define(from, name, Tag::new(store, ty.params().iter().copied())),
                _ => self,
            };
        }
        Ok(self)
    }

    /// Instantiates a module, and runs its start function.
    pub fn instantiate(&self, store: &mut impl AsContext<Data = T>, module: &Module) -> Result<Instance> {
        instantiate(store, module, self.resolve(module)?.iter().map(|definition| &**definition))
    }

    /// Finds a module's imports once, for any number of instances.
    pub fn instantiate_pre(&self, module: &Module) -> Result<InstancePre<T>> {
        let imports = self.resolve(module)?.into_iter().map(Cow::into_owned).collect();
        Ok(InstancePre { module: module.clone(), imports, data: PhantomData })
    }

    fn resolve(&self, module: &Module) -> Result<Vec<Cow<'_, Item>>> {
        let resolve = |stoker_module::Import { module: from, name, entity }: &_| match self.find(from, name) {
            _ if from == COUNTER_MODULE => Ok(Cow::Owned(guest_counter::<T>(module, name))),
            Some(definition) => Ok(Cow::Borrowed(definition)),
            None => {
                let ty = module.inner().loaded.entity_type(*entity);
                Err(Error::new(ErrorKind::Link, format!("unknown import {from:?} {name:?}, of type {ty}")))
            }
        };
        module.parsed().imports.iter().map(resolve).collect()
    }
}

/// A direct call of a guest's counter compiles to an addition. This serves calls through a table or a reference.
fn guest_counter<T: 'static>(module: &Module, name: &str) -> Item {
    let (counters, name) = (module.jit.pipeline.measures.counters.clone(), families::guest(name));
    let add =
        move |delta: i64| counters.add(Kind::Dynamic, &name, families::GUEST.fidelity(), delta).map_err(Error::host);
    Item::Host(Arc::new(IntoFunc::<T, _>::into_host_func(add, Seal)))
}

fn instantiate<'a>(
    store: &mut impl AsContext,
    module: &Module,
    imports: impl Iterator<Item = &'a Item>,
) -> Result<Instance> {
    let id = store.parts().1.common.id;
    let import = |definition: &'a Item| match definition {
        Item::Host(func) => Import::Host(func),
        Item::Extern(item) => Import::Extern(item.to_runtime(id)),
        Item::SharedMemory(memory) => Import::Extern(memory.to_extern(store).to_runtime(id)),
    };
    let imports: Vec<_> = imports.map(import).collect();
    Instance::with_imports(store, module, &imports)
}

/// A module and the definitions of its imports, from [`Linker::instantiate_pre`]. Clones are cheap, and any thread may use
/// one.
pub struct InstancePre<T> {
    module: Module,
    imports: Arc<[Item]>,
    data: PhantomData<fn(T)>,
}

impl<T: 'static> InstancePre<T> {
    /// The module.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// Checks the imports' types, instantiates the module, and runs its start function.
    pub fn instantiate(&self, store: &mut impl AsContext<Data = T>) -> Result<Instance> {
        instantiate(store, &self.module, self.imports.iter())
    }
}

impl<T> Clone for InstancePre<T> {
    fn clone(&self) -> Self {
        Self { module: self.module.clone(), imports: self.imports.clone(), data: PhantomData }
    }
}

impl<T> fmt::Debug for InstancePre<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InstancePre").field("module", &self.module).finish_non_exhaustive()
    }
}

impl<T: 'static> Default for Linker<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for Linker<T> {
    fn clone(&self) -> Self {
        Self { modules: self.modules.clone(), allows_signals: self.allows_signals, data: PhantomData }
    }
}

impl<T> fmt::Debug for Linker<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Linker").field("modules", &self.modules.keys()).finish_non_exhaustive()
    }
}
