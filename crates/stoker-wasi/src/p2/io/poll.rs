//! Pollables.

use std::any::Any;

use stoker::component::{Resource, ResourceTable};
use stoker::{Error, Result};

use super::wait::{Wait, until};
use crate::WasiCtx;
use crate::host::virtual_clock::CLOCK_STEP;

/// Something that a guest can wait for.
pub trait Pollable: Any + Send {
    /// Whether it is ready. If not, it must have told `wait` what could change that.
    ///
    /// This must not block. It is asked again whenever the guest wakes, for whatever reason.
    fn ready(&mut self, wait: &mut Wait) -> bool;
}

/// The resource `wasi:io/poll.pollable`.
pub struct DynPollable(Subject);

enum Subject {
    /// An instant on the guest's monotonic clock.
    Timer(u64),
    Owned(Box<dyn Pollable>),
    /// Another entry of the table, and how to ask it.
    Parent(u32, fn(&mut dyn Any, &mut Wait) -> bool),
}

impl DynPollable {
    /// A pollable with a state of its own. For one that asks another resource, use [`subscribe`].
    pub fn new(pollable: impl Pollable) -> Self {
        Self(Subject::Owned(Box::new(pollable)))
    }

    pub(in crate::p2) fn timer(instant: u64) -> Self {
        Self(Subject::Timer(instant))
    }
}

/// Makes a pollable that is ready when `parent` is. To drop the parent first ends the guest's run.
///
/// # Errors
///
/// If the table is full, or `parent` is not in it.
pub fn subscribe<P: Pollable>(table: &mut ResourceTable, parent: &Resource<P>) -> Result<Resource<DynPollable>> {
    table.get(parent)?;
    let ask = |parent: &mut dyn Any, wait: &mut Wait| parent.downcast_mut().is_none_or(|it: &mut P| it.ready(wait));
    Ok(table.push_child(DynPollable(Subject::Parent(parent.rep(), ask)), parent)?)
}

fn ask(table: &mut ResourceTable, pollable: &Resource<DynPollable>, wait: &mut Wait) -> Result<bool> {
    Ok(match table.get_mut(pollable)?.0 {
        Subject::Timer(instant) => wait.timer(instant),
        Subject::Owned(ref mut owned) => owned.ready(wait),
        Subject::Parent(rep, ask) => ask(table.get_any_mut(rep)?, wait),
    })
}

pub(super) fn is_ready(ctx: &mut WasiCtx, pollable: &Resource<DynPollable>) -> Result<bool> {
    let table = ctx.p2.table();
    // To ask a timer is to read a clock, and a loop that does so must end even if the engine counts no instructions.
    if let Subject::Timer(_) = table.get(pollable)?.0 {
        ctx.host.clocks.skip(CLOCK_STEP);
    }
    until(&mut ctx.host, |wait| match ask(table, pollable, wait) {
        Ok(false) if !wait.settle() => None,
        answer => Some(answer),
    })?
}

pub(super) fn block(ctx: &mut WasiCtx, pollable: &Resource<DynPollable>) -> Result<()> {
    let table = ctx.p2.table();
    until(&mut ctx.host, |wait| ask(table, pollable, wait).map(|is_ready| is_ready.then_some(())).transpose())?
}

pub(super) fn poll(ctx: &mut WasiCtx, pollables: &[Resource<DynPollable>]) -> Result<Vec<u32>> {
    if pollables.is_empty() {
        return Err(Error::host("poll: the list is empty, so the wait would never end"));
    }
    let table = ctx.p2.table();
    let mut round = |wait: &mut Wait| {
        let mut ready = Vec::new();
        for (index, pollable) in (0..).zip(pollables) {
            if ask(table, pollable, wait)? {
                ready.push(index);
            }
        }
        // A timer that has run out must not hide the sockets beside it: that is how C asks for them without waiting.
        Ok((!ready.is_empty() && wait.settle()).then_some(ready))
    };
    until(&mut ctx.host, |wait| round(wait).transpose())?
}
