//! Finding a component's imports by name.

mod resolve;

use std::any::Any;
use std::convert::identity;
use std::fmt;
use std::sync::Arc;

use super::abi::Fields;
use super::call::{HostCall, HostFunc};
use super::names::{self, Names};
use super::state::{Embedder, HostDestructor};
use super::typed::{CheckFunc, check_func};
use super::types::{ComponentFunc, ComponentInstance, ComponentItem, abridged};
use super::{Component, ComponentNamedList, Instance, InstancePre, Lift, Lower, ResourceType, Val};
use crate::{AsContext, Caller, Error, Module, Result, State};

/// Definitions by name, for any number of stores whose data is a `T`. A later definition replaces an earlier one.
///
/// An import whose name has a version takes the definition with that version, or else the newest that is compatible. So
/// `wasi:io/poll@0.2.6` serves any `wasi:io/poll@0.2.x`.
pub struct Linker<T> {
    root: Names<Definition<T>>,
    allows_signals: bool,
}

/// The definitions within one imported instance, or outside any.
pub struct LinkerInstance<'a, T> {
    definitions: &'a mut Names<Definition<T>>,
    allows_signals: bool,
}

enum Definition<T> {
    Instance(Names<Definition<T>>),
    Func(Arc<FuncDefinition<T>>),
    Resource(ResourceType, HostDestructor),
    Module(Module),
}

struct FuncDefinition<T> {
    run: Arc<HostFunc<T>>,
    /// Absent if it takes [`Val`]s, and so has any type.
    check: Option<CheckFunc>,
    takes_signals: bool,
}

impl<T: 'static> Linker<T> {
    /// A linker with no definitions.
    pub fn new() -> Self {
        Self { root: Names::new(), allows_signals: false }
    }

    /// Where to define what is imported outside any instance.
    pub fn root(&mut self) -> LinkerInstance<'_, T> {
        LinkerInstance { definitions: &mut self.root, allows_signals: self.allows_signals }
    }

    /// Where to define the exports of an imported instance. What has been defined there is kept.
    pub fn instance(&mut self, name: &str) -> LinkerInstance<'_, T> {
        self.root().into_instance(name)
    }

    /// Defines some functions and destructors that a sample's signal may interrupt, as the
    /// [core linker's](crate::Linker::allowing_signals) method does.
    pub fn allowing_signals(&mut self, define: impl FnOnce(&mut Self)) -> &mut Self {
        let before = std::mem::replace(&mut self.allows_signals, true);
        define(self);
        self.allows_signals = before;
        self
    }

    /// Defines each function that `component` imports and this linker lacks as one that fails when it is called, and each
    /// such resource as one that the host never makes.
    pub fn define_unknown_imports_as_traps(&mut self, component: &Component) -> &mut Self {
        self.root().define_traps("", &component.plan().imports, &mut 0);
        self
    }

    /// Finds a component's imports and checks their types, once for any number of instances.
    pub fn instantiate_pre(&self, component: &Component) -> Result<InstancePre<T>> {
        resolve::link(&self.root, component).map(InstancePre::new)
    }

    /// Instantiates a component, and runs the start functions of its modules.
    pub fn instantiate(&self, store: &mut impl AsContext<Data = T>, component: &Component) -> Result<Instance> {
        self.instantiate_pre(component)?.instantiate(store)
    }
}

impl<'a, T: 'static> LinkerInstance<'a, T> {
    fn insert(&mut self, name: &str, definition: Definition<T>) -> &mut Self {
        self.definitions.insert(name.into(), definition);
        self
    }

    fn insert_func(&mut self, name: &str, check: Option<CheckFunc>, run: Arc<HostFunc<T>>) -> &mut Self {
        self.insert(name, Definition::Func(Arc::new(FuncDefinition { run, check, takes_signals: self.allows_signals })))
    }

    /// Defines a function whose type is known to Rust. It takes a tuple, and returns `()` or a tuple of one.
    pub fn func_wrap<Params, Results>(
        &mut self,
        name: &str,
        func: impl Fn(Caller<'_, T>, Params) -> Result<Results> + Send + Sync + 'static,
    ) -> &mut Self
    where
        Params: ComponentNamedList + Lift + 'static,
        Results: ComponentNamedList + Lower + 'static,
    {
        let run = move |store: &mut Caller<'_, T>, call: &mut HostCall<'_>| {
            let params = call.lift_params(store, Params::lift)?;
            let results = func(reborrow(store), params)?;
            call.lower_results(store, |cx, ty, to| results.lower(cx, ty, to))
        };
        self.insert_func(name, Some(check_func::<Params, Results>), Arc::new(run))
    }

    /// Defines a function of whatever type it is imported with. It is given that type, its arguments, and room for its
    /// result if it has one.
    pub fn func_new(
        &mut self,
        name: &str,
        func: impl Fn(Caller<'_, T>, &ComponentFunc, &[Val], &mut [Val]) -> Result<()> + Send + Sync + 'static,
    ) -> &mut Self {
        let run = move |store: &mut Caller<'_, T>, call: &mut HostCall<'_>| {
            let params = call.lift_params(store, |cx, ty, from| Val::lift_fields(cx, Fields::new(ty, from)))?;
            // No component has the type of this, so a result that is left unset is an error.
            let mut result = call.ty.result().map(|_| Val::Tuple(Vec::new()));
            func(reborrow(store), call.ty, &params, result.as_mut_slice())?;
            if let Some((result, ty)) = result.as_ref().zip(call.ty.result()) {
                let checked = result.check(ty, &mut |handle, ty| handle.check_type(ty, identity));
                checked.map_err(|error| Error::usage(format!("the result of a host function is wrong: {error}")))?;
            }
            call.lower_results(store, |cx, ty, to| Val::lower_fields(result.as_slice(), cx, Fields::new(ty, to)))
        };
        self.insert_func(name, None, Arc::new(run))
    }

    /// Defines a resource type. `destructor` is given the representation of each resource that its owner drops.
    pub fn resource(
        &mut self,
        name: &str,
        ty: ResourceType,
        destructor: impl Fn(Caller<'_, T>, u32) -> Result<()> + Send + Sync + 'static,
    ) -> &mut Self {
        let run = move |core: &mut stoker_runtime::Store, embedder: &mut dyn Embedder, rep| {
            let state = (embedder as &mut dyn Any).downcast_mut::<State<T>>();
            destructor(Caller { core, state: state.expect("a linker serves one type of store"), instance: None }, rep)
        };
        let destructor = HostDestructor { run: Arc::new(run), takes_signals: self.allows_signals };
        self.insert(name, Definition::Resource(ty, destructor))
    }

    /// Defines a core module.
    pub fn module(&mut self, name: &str, module: &Module) -> &mut Self {
        self.insert(name, Definition::Module(module.clone()))
    }

    /// Where to define the exports of an instance within this one. What has been defined there is kept.
    pub fn instance(&mut self, name: &str) -> LinkerInstance<'_, T> {
        LinkerInstance { definitions: self.definitions, allows_signals: self.allows_signals }.into_instance(name)
    }

    /// As [`Linker::allowing_signals`].
    pub fn allowing_signals(&mut self, define: impl FnOnce(&mut Self)) -> &mut Self {
        let before = std::mem::replace(&mut self.allows_signals, true);
        define(self);
        self.allows_signals = before;
        self
    }

    fn into_instance(mut self, name: &str) -> LinkerInstance<'a, T> {
        if !matches!(self.definitions.get(name), Some(Definition::Instance(_))) {
            self.insert(name, Definition::Instance(Names::new()));
        }
        let Some(Definition::Instance(definitions)) = self.definitions.get_mut(name) else {
            unreachable!("it has just been defined")
        };
        LinkerInstance { definitions, allows_signals: self.allows_signals }
    }

    /// Resources are numbered as they are first imported, and those below `next_resource` have been seen.
    fn define_traps(&mut self, outer: &str, imports: &ComponentInstance, next_resource: &mut u32) {
        struct Unknown;

        for (name, item) in imports.exports() {
            let known = names::find(self.definitions, name);
            let is_new_resource = matches!(item, ComponentItem::Resource(ty) if ty.index() >= *next_resource);
            if let ComponentItem::Resource(ty) = item {
                *next_resource = (ty.index() + 1).max(*next_resource);
            }
            let path = || abridged(&format_args!("{outer}{name:?}"));
            match (item, known) {
                (ComponentItem::ComponentInstance(imports), None | Some((_, Definition::Instance(_)))) => {
                    let defined_as = known.map_or(name, |known| known.0).to_owned();
                    self.instance(&defined_as).define_traps(&(path() + " "), imports, next_resource);
                }
                (ComponentItem::ComponentFunc(_), None) => {
                    let message = format!("the unknown import {} was called", path());
                    self.insert_func(name, None, Arc::new(move |_, _| Err(Error::host(&*message))));
                }
                (_, None) if is_new_resource => _ = self.resource(name, ResourceType::host::<Unknown>(), |_, _| Ok(())),
                _ => {}
            }
        }
    }
}

fn reborrow<'a, T>(store: &'a mut Caller<'_, T>) -> Caller<'a, T> {
    // A component's core instances are its own business.
    Caller { core: store.core, state: store.state, instance: None }
}

impl<T: 'static> Default for Linker<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for Linker<T> {
    fn clone(&self) -> Self {
        Self { root: self.root.clone(), allows_signals: self.allows_signals }
    }
}

impl<T> Clone for Definition<T> {
    fn clone(&self) -> Self {
        match self {
            Self::Instance(definitions) => Self::Instance(definitions.clone()),
            Self::Func(func) => Self::Func(func.clone()),
            Self::Resource(ty, destructor) => Self::Resource(*ty, destructor.clone()),
            Self::Module(module) => Self::Module(module.clone()),
        }
    }
}

impl<T> fmt::Debug for Linker<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Linker").field("names", &self.root.keys()).finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for LinkerInstance<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LinkerInstance").field("names", &self.definitions.keys()).finish_non_exhaustive()
    }
}
