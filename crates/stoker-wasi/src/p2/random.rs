//! `wasi:random`. The insecure numbers come from the same source as the secure ones.

use stoker::component::FillBytes;
use stoker::{Error, Result};

use super::bind::{Binder, Interface, fatal, wasi};
use crate::WasiCtx;

pub(super) fn define_secure<T: 'static>(binder: &mut Binder<'_, T>) {
    let mut random = binder.interface(wasi!("random/random"));
    define_bytes(&mut random, "get-random-bytes");
    random.func("get-random-u64", |ctx, ()| number(ctx));
}

pub(super) fn define_insecure<T: 'static>(binder: &mut Binder<'_, T>) {
    let mut insecure = binder.interface(wasi!("random/insecure"));
    define_bytes(&mut insecure, "get-insecure-random-bytes");
    insecure.func("get-insecure-random-u64", |ctx, ()| number(ctx));
    binder.interface(wasi!("random/insecure-seed")).func("insecure-seed", |ctx, ()| Ok((number(ctx)?, number(ctx)?)));
}

/// The bytes go straight into the guest's memory, so the limit is on the call's time and not on our memory.
fn define_bytes<T: 'static>(interface: &mut Interface<'_, T>, name: &'static str) {
    let get = interface.get;
    interface.with_caller(name, move |caller, (len,): (u64,)| {
        let limit = get(caller.data_mut()).p2.options.max_random_size;
        if len > limit {
            return Err(Error::host(format!("{name}: {len} bytes are more than the limit of {limit}")));
        }
        let fill = move |data: &mut T, bytes: &mut [u8]| get(data).host.random.fill(bytes).map_err(fatal);
        Ok((FillBytes::new(len as usize, fill),))
    });
}

fn number(ctx: &mut WasiCtx) -> Result<u64> {
    let mut bytes = [0; 8];
    ctx.host.random.fill(&mut bytes).map_err(fatal)?;
    Ok(u64::from_le_bytes(bytes))
}
