//! `wasi:filesystem`.

mod descriptor;
mod listing;
mod paths;
mod types;

use stoker::component::Resource;

use self::descriptor::Descriptor;
use self::types::ErrorCode;
use super::IoError;
use super::bind::{Binder, Failure, wasi};
use super::cli::text;
use crate::WasiCtx;
use crate::host::error::Errno;

type Result<T = ()> = std::result::Result<T, Failure<ErrorCode>>;
type Handle = Resource<Descriptor>;

pub(super) fn define<T: 'static>(binder: &mut Binder<'_, T>) {
    let mut types = binder.interface(wasi!("filesystem/types"));
    descriptor::define(&mut types);
    paths::define(&mut types);
    listing::define(&mut types);
    types.func("filesystem-error-code", |ctx, (error,): (Resource<IoError>,)| {
        Ok(ctx.table().get(&error)?.downcast_ref::<Errno>().map(|&errno| ErrorCode::from(errno)))
    });

    binder.interface(wasi!("filesystem/preopens")).func("get-directories", |ctx, ()| directories(ctx));
}

fn directories(ctx: &mut WasiCtx) -> stoker::Result<Vec<(Handle, String)>> {
    let mut directories = Vec::new();
    for (dir, name) in ctx.p2.folders.clone() {
        if let Some(dir) = dir.upgrade() {
            let name = text(&name, "the folder's name", &name)?;
            directories.push((ctx.table().push(Descriptor::preopen(dir))?, name));
        }
    }
    Ok(directories)
}
