//! Calls into a component instance.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use stoker_runtime::Bits;

use crate::Result;
use crate::component::AbiTrap;
use crate::component::abi::{Context, LiftContext, LowerContext, MAX_FLAT_PARAMS, MAX_FLAT_RESULTS, Place, Side};
use crate::component::plan::{Lifted, ResourceDef};

impl Context<'_> {
    /// Runs `body` within an instance, for another of the same tree or for the host.
    #[inline]
    pub fn enter<R>(
        &mut self,
        callee: u32,
        caller: Option<u32>,
        body: impl FnOnce(&mut Self) -> Result<R>,
    ) -> Result<R> {
        self.tree().set_entered(callee, caller, true)?;
        let result = body(self)?;
        self.tree().set_entered(callee, caller, false)?;
        Ok(result)
    }

    /// The same for the host. If `body` fails or panics the tree is poisoned, so nothing within need be put back.
    #[inline]
    pub fn enter_from_host<R>(&mut self, callee: u32, body: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        let tree = self.tree;
        let components = self.components();
        components.trees[tree].check_idle()?;
        let loans = components.host_handles.loan_count();
        let outcome = catch_unwind(AssertUnwindSafe(|| self.enter(callee, None, body)));
        self.components().end_call(tree, loans, outcome)
    }

    /// Calls a lifted function, in an instance that has been entered. `take_results` is given its core results.
    #[inline]
    pub fn call_lifted<R>(
        &mut self,
        func: &Lifted,
        put_params: impl FnOnce(&mut LowerContext<'_>, Place) -> Result<()>,
        take_results: impl FnOnce(&mut Self, Side, &[Bits]) -> Result<R>,
    ) -> Result<R> {
        let (side, mut flat) = (self.side(func.options), [0; MAX_FLAT_PARAMS]);
        self.tree().borrows.push(0);
        let mut lowering = self.lowering(side, &mut flat);
        let params = lowering.params(func.ty.params.layout())?;
        put_params(&mut lowering, params)?;

        self.call(func.func, &mut flat)?;
        if self.tree().borrows.pop() != Some(0) {
            return Err(AbiTrap::BorrowsRemain.into());
        }
        let results = take_results(self, side, &flat)?;
        if let Some(post_return) = func.post_return {
            self.call_confined(func.options.instance, post_return, &mut flat)?;
        }
        Ok(results)
    }

    /// Calls a lifted function for the host.
    #[inline]
    pub fn call_export<R>(
        &mut self,
        func: &Lifted,
        lower: impl FnOnce(&mut LowerContext<'_>, Place) -> Result<()>,
        lift: impl FnOnce(&mut LiftContext<'_>, Place) -> Result<R>,
    ) -> Result<R> {
        self.enter_from_host(func.options.instance, |cx| {
            cx.call_lifted(func, lower, |cx, side, flat| {
                let mut lifting = cx.lifting(side, flat);
                let results = lifting.values(func.ty.results.layout(), MAX_FLAT_RESULTS)?;
                lift(&mut lifting, results)
            })
        })
    }

    /// Runs the destructor of a resource whose owner has dropped it. That is an instance, or else the host.
    pub fn destroy(&mut self, resource: u32, rep: u32, owner: Option<u32>) -> Result<()> {
        let linked = &self.tree().linked;
        if let Some(destructor) = &linked.host_destructors[resource as usize] {
            return Arc::clone(&destructor.run)(self.core, self.embedder, rep);
        }
        let ResourceDef::Defined { instance, destructor } = linked.component.plan().resources[resource as usize] else {
            unreachable!("the host gives each imported resource a destructor")
        };
        let run = |cx: &mut Self| destructor.map_or(Ok(()), |func| cx.call(func, &mut [rep.into()]));
        match owner {
            Some(_) => self.enter(instance, owner, run),
            None => self.enter_from_host(instance, run),
        }
    }
}
