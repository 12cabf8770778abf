//! Calls out of a component instance. To its core modules, each is a call of a host function.

use std::sync::Arc;

use smallvec::SmallVec;
use stoker_runtime::Bits;

use crate::component::abi::{
    Context, LiftContext, LowerContext, MAX_FLAT_PARAMS, MAX_FLAT_RESULTS, Place, Side, Transfer,
};
use crate::component::plan::{Lifted, Lowered, ResourceBuiltin};
use crate::component::state::{Components, Tree, trap_if_thrown};
use crate::component::types::ComponentFunc;
use crate::component::{AbiTrap, Type};
use crate::{Caller, FuncType, Result, run_host};

/// A function of the host's, which lifts its own parameters and lowers its own results.
pub(crate) type HostFunc<T> = dyn Fn(&mut Caller<'_, T>, &mut HostCall<'_>) -> Result<()> + Send + Sync;

/// What a trampoline does.
pub(crate) enum Glue<T> {
    /// `ty` has the host's resource types.
    Host {
        caller: Lowered,
        func: Arc<HostFunc<T>>,
        ty: ComponentFunc,
    },
    Adapter {
        caller: Lowered,
        callee: Arc<Lifted>,
    },
    Resource {
        builtin: ResourceBuiltin,
        instance: u32,
        resource: u32,
    },
}

/// A guest's call of a host function.
pub(crate) struct HostCall<'a> {
    /// As the host sees it.
    pub ty: &'a ComponentFunc,
    lowered: &'a ComponentFunc,
    side: Side,
    flat: &'a mut [Bits],
}

impl HostCall<'_> {
    #[inline]
    pub fn lift_params<T: 'static, P>(
        &mut self,
        store: &mut Caller<'_, T>,
        lift: impl FnOnce(&mut LiftContext<'_>, &Type, Place) -> Result<P>,
    ) -> Result<P> {
        let mut cx = Context::new(store, self.side.tree);
        let mut lifting = cx.lifting(self.side, self.flat);
        let params = lifting.values(self.lowered.params.layout(), MAX_FLAT_PARAMS)?;
        lift(&mut lifting, &self.lowered.params, params)
    }

    #[inline]
    pub fn lower_results<T: 'static>(
        &mut self,
        store: &mut Caller<'_, T>,
        lower: impl FnOnce(&mut LowerContext<'_>, &Type, Place) -> Result<()>,
    ) -> Result<()> {
        let mut cx = Context::new(store, self.side.tree);
        let mut lowering = cx.lowering(self.side, self.flat);
        let results = lowering.results(self.lowered.params.layout(), self.lowered.results.layout())?;
        lower(&mut lowering, &self.lowered.results, results)
    }
}

pub(crate) fn trampoline<T: 'static>(ty: FuncType, glue: Glue<T>) -> stoker_runtime::HostFunc {
    stoker_runtime::untyped_host_func(ty, move |call, flat| {
        run_host(call, |mut store: Caller<'_, T>| {
            let components = &store.state.common.components;
            let tree = components.running;
            let (loans, host_loans) = (components.trees[tree].loan_count(), components.host_handles.loan_count());
            let result = glue.run(&mut store, tree, flat);

            let components = &mut store.state.common.components;
            components.running = tree;
            components.trees[tree].end_loans(loans);
            components.host_handles.end_loans(host_loans);
            result.map_err(trap_if_thrown)
        })
    })
}

impl<T: 'static> Glue<T> {
    #[inline]
    fn run(&self, store: &mut Caller<'_, T>, tree: usize, flat: &mut [Bits]) -> Result<()> {
        let mut cx = Context::new(store, tree);
        match self {
            Self::Host { caller, func, ty } => {
                check_may_leave(cx.tree(), caller.options.instance)?;
                let side = cx.side(caller.options);
                func(store, &mut HostCall { ty, lowered: &caller.ty, side, flat })
            }
            Self::Adapter { caller, callee } => adapt(&mut cx, caller, callee, flat),
            Self::Resource { builtin, instance, resource } => {
                run_builtin(&mut cx, *builtin, *instance, *resource, flat)
            }
        }
    }
}

#[inline]
fn check_may_leave(tree: &Tree, instance: u32) -> Result<()> {
    if tree.instances[instance as usize].may_leave { Ok(()) } else { Err(AbiTrap::CannotLeave.into()) }
}

/// One component instance's call of another.
fn adapt(cx: &mut Context<'_>, caller: &Lowered, callee: &Lifted, flat: &mut [Bits]) -> Result<()> {
    check_may_leave(cx.tree(), caller.options.instance)?;
    let (side, ComponentFunc { params, results, .. }) = (cx.side(caller.options), &callee.ty);
    let arguments = SmallVec::<[Bits; MAX_FLAT_PARAMS + 1]>::from_slice(flat);
    let put_params = |target: &mut LowerContext<'_>, to| {
        let mut transfer = Transfer { source: side, source_flat: &arguments, target };
        let from = transfer.source().values(params.layout(), MAX_FLAT_PARAMS)?;
        transfer.value(params, from, to)
    };
    let take_results = |cx: &mut Context<'_>, source, source_flat: &[Bits]| {
        let mut transfer = Transfer { source, source_flat, target: &mut cx.lowering(side, flat) };
        let from = transfer.source().values(results.layout(), MAX_FLAT_RESULTS)?;
        let to = transfer.target.results(params.layout(), results.layout())?;
        transfer.value(results, from, to)
    };
    let instance = Some(caller.options.instance);
    cx.enter(callee.options.instance, instance, |cx| cx.call_lifted(callee, put_params, take_results))
}

fn run_builtin(
    cx: &mut Context<'_>,
    builtin: ResourceBuiltin,
    instance: u32,
    resource: u32,
    flat: &mut [Bits],
) -> Result<()> {
    let Components { trees, quota, .. } = cx.embedder.components();
    let (tree, argument) = (&mut trees[cx.tree], flat[0] as u32);
    if builtin != ResourceBuiltin::Rep {
        check_may_leave(tree, instance)?;
    }
    match builtin {
        ResourceBuiltin::New => flat[0] = tree.add_own(quota, instance, resource, argument)?.into(),
        ResourceBuiltin::Rep => flat[0] = tree.rep(instance, resource, argument)?.into(),
        ResourceBuiltin::Drop => {
            if let Some(rep) = tree.remove(instance, resource, argument)? {
                cx.destroy(resource, rep, Some(instance))?;
            }
        }
    }
    Ok(())
}
