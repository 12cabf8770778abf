//! Finding a module's imports by name.

use std::collections::HashMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use stoker_counters::Kind;
use stoker_module::COUNTER_MODULE;
use stoker_runtime::HostFunc;

use crate::func::untyped_host_func;
use crate::{
    AsContext, Caller, Error, ErrorKind, Extern, ExternType, Func, FuncType, Global, Instance, IntoFunc, Memory,
    Module, Result, Table, Tag, Val, ValType, families,
};

/// Definitions by module and name, for stores whose data is a `T`. A later definition replaces an earlier one.
///
/// Host functions serve any number of stores. Every other definition belongs to one.
pub struct Linker<T> {
    modules: HashMap<String, HashMap<String, Definition>>,
    data: PhantomData<fn(T)>,
}

#[derive(Clone)]
enum Definition {
    Host(Arc<HostFunc>),
    Extern(Extern),
}

impl<T: 'static> Linker<T> {
    /// A linker that knows only the `stoker:counter` module, through which guests declare debug counters.
    pub fn new() -> Self {
        Self { modules: HashMap::new(), data: PhantomData }
    }

    fn insert(&mut self, module: &str, name: &str, definition: Definition) -> &mut Self {
        self.modules.entry(module.into()).or_default().insert(name.into(), definition);
        self
    }

    fn get(&self, module: &str, name: &str) -> Option<&Definition> {
        self.modules.get(module)?.get(name)
    }

    /// Defines something that is in a store.
    pub fn define(&mut self, module: &str, name: &str, item: impl Into<Extern>) -> &mut Self {
        self.insert(module, name, Definition::Extern(item.into()))
    }

    /// Defines a host function, as [`Func::new`] makes one.
    pub fn func_new(
        &mut self,
        module: &str,
        name: &str,
        ty: FuncType,
        func: impl Fn(Caller<'_, T>, &[Val], &mut [Val]) -> Result<()> + Send + Sync + 'static,
    ) -> &mut Self {
        self.insert(module, name, Definition::Host(Arc::new(untyped_host_func(ty, func))))
    }

    /// Defines a host function, as [`Func::wrap`] makes one.
    pub fn func_wrap<Signature>(&mut self, module: &str, name: &str, func: impl IntoFunc<T, Signature>) -> &mut Self {
        self.insert(module, name, Definition::Host(Arc::new(func.into_host_func())))
    }

    /// Defines each export of an instance under `module`.
    pub fn instance(&mut self, store: &mut impl AsContext<Data = T>, module: &str, instance: Instance) -> &mut Self {
        for (name, _) in instance.module(store).exports() {
            if let Some(export) = instance.get_export(store, name) {
                self.define(module, name, export);
            }
        }
        self
    }

    fn unknown_imports<'m>(&self, module: &'m Module) -> Vec<(&'m str, &'m str, ExternType)> {
        module.imports().filter(|(from, name, _)| *from != COUNTER_MODULE && self.get(from, name).is_none()).collect()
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
        let mut resolve = |(from, name, ty): (&str, &str, ExternType)| match self.get(from, name) {
            _ if from == COUNTER_MODULE => Ok(guest_counter(store, name).into()),
            Some(Definition::Host(func)) => Ok(Func::from_host(store, func.clone()).into()),
            Some(Definition::Extern(item)) => Ok(*item),
            None => Err(Error::new(ErrorKind::Link, format!("unknown import {from:?} {name:?}, of type {ty}"))),
        };
        let imports = module.imports().map(&mut resolve).collect::<Result<Vec<Extern>>>()?;
        Instance::new(store, module, &imports)
    }
}

/// A direct call of a guest's counter compiles to an addition. This serves calls through a table or a reference.
fn guest_counter(store: &mut impl AsContext, name: &str) -> Func {
    let (counters, name) = (store.parts().1.common.engine.counters().clone(), families::guest(name));
    Func::wrap(store, move |delta: i64| {
        counters.add(Kind::Dynamic, &name, families::GUEST.fidelity(), delta).map_err(Error::host)
    })
}

impl<T: 'static> Default for Linker<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for Linker<T> {
    fn clone(&self) -> Self {
        Self { modules: self.modules.clone(), data: PhantomData }
    }
}

impl<T> fmt::Debug for Linker<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Linker").field("modules", &self.modules.keys()).finish_non_exhaustive()
    }
}
