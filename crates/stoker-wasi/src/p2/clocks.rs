//! `wasi:clocks`.

use stoker::Result;
use stoker::component::{ComponentType, Lift, Lower, Resource};

use super::DynPollable;
use super::bind::{Binder, wasi};
use crate::WasiCtx;
use crate::host::clocks::{ClockId, NANOS_PER_SECOND};

#[derive(Clone, Copy, ComponentType, Lift, Lower)]
#[component(record)]
pub(super) struct Datetime {
    seconds: u64,
    nanoseconds: u32,
}

impl Datetime {
    pub fn from_nanos(nanos: u64) -> Self {
        Self { seconds: nanos / NANOS_PER_SECOND, nanoseconds: (nanos % NANOS_PER_SECOND) as u32 }
    }

    pub fn to_nanos(self) -> Option<u64> {
        self.seconds.checked_mul(NANOS_PER_SECOND)?.checked_add(self.nanoseconds.into())
    }
}

pub(super) fn define<T: 'static>(binder: &mut Binder<'_, T>) {
    let mut wall = binder.interface(wasi!("clocks/wall-clock"));
    wall.func("now", |ctx, ()| Ok(Datetime::from_nanos(ctx.host.clocks.read(ClockId::Realtime))));
    wall.func("resolution", |ctx, ()| Ok(Datetime::from_nanos(ctx.host.clocks.resolution(ClockId::Realtime))));

    let mut monotonic = binder.interface(wasi!("clocks/monotonic-clock"));
    monotonic.func("now", |ctx, ()| Ok(ctx.host.clocks.read(ClockId::Monotonic)));
    monotonic.func("resolution", |ctx, ()| Ok(ctx.host.clocks.resolution(ClockId::Monotonic)));
    monotonic.func("subscribe-instant", |ctx, (instant,): (u64,)| timer(ctx, instant));
    monotonic.func("subscribe-duration", |ctx, (duration,): (u64,)| {
        let now = ctx.host.clocks.now(ClockId::Monotonic);
        timer(ctx, now.saturating_add(duration))
    });
}

fn timer(ctx: &mut WasiCtx, instant: u64) -> Result<Resource<DynPollable>> {
    Ok(ctx.table().push(DynPollable::timer(instant))?)
}
