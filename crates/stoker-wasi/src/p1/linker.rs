//! Binds the calls to the engine.

use stoker::{Caller, Extern, Linker, SharedMemory, Trap};

use crate::ctx::{WasiCtx, update_clocks};
use crate::p1::error::{Error, Result};
use crate::p1::memory::{Memory, SharedBytes};
use crate::p1::{abi, unstable};

const PREVIEW_1: &str = "wasi_snapshot_preview1";
const UNSTABLE: &str = "wasi_unstable";

/// Defines every function of `wasi_snapshot_preview1` in `linker`, and of its predecessor `wasi_unstable`. `get` finds the
/// context in the store's data.
///
/// A module that calls a function with a pointer must export its memory as `memory`.
pub fn add_to_linker<T: 'static>(linker: &mut Linker<T>, get: fn(&mut T) -> &mut WasiCtx) {
    // Whatever can sleep goes on after a signal.
    linker.allowing_signals(|linker| define(linker, get));
}

fn define<T: 'static>(linker: &mut Linker<T>, get: fn(&mut T) -> &mut WasiCtx) {
    /// Each row is an import, and then the method that serves it if that has another name.
    macro_rules! with_memory {
        ($modules:expr; $($name:ident($($param:ident: $type:ty),*) $(=> $method:expr)?;)*) => {$(
            for module in $modules {
                linker.func_wrap(module, stringify!($name), move |mut caller: Caller<'_, T>, $($param: $type),*| {
                    let mut shared = None;
                    let (ctx, memory) = context_and_memory(&mut caller, get, &mut shared, stringify!($name))?;
                    errno(stringify!($name), method!($name $($method)?)(ctx, memory, $($param),*))
                });
            }
        )*};
    }

    macro_rules! method {
        ($name:ident) => {
            WasiCtx::$name
        };
        ($name:ident $method:expr) => {
            $method
        };
    }

    macro_rules! without_memory {
        ($modules:expr; $($name:ident($($param:ident: $type:ty),*);)*) => {$(
            for module in $modules {
                linker.func_wrap(module, stringify!($name), move |mut caller: Caller<'_, T>, $($param: $type),*| {
                    update_clocks(&mut caller, get);
                    errno(stringify!($name), get(caller.data_mut()).$name($($param),*))
                });
            }
        )*};
    }

    with_memory! {
        [PREVIEW_1, UNSTABLE];
        args_get(pointers: u32, buffer: u32);
        args_sizes_get(count_out: u32, size_out: u32);
        clock_res_get(id: u32, out: u32);
        clock_time_get(id: u32, precision: u64, out: u32);
        environ_get(pointers: u32, buffer: u32);
        environ_sizes_get(count_out: u32, size_out: u32);
        fd_fdstat_get(fd: u32, out: u32);
        fd_pread(fd: u32, iovs: u32, count: u32, offset: u64, out: u32);
        fd_prestat_dir_name(fd: u32, buffer: u32, len: u32);
        fd_prestat_get(fd: u32, out: u32);
        fd_pwrite(fd: u32, iovs: u32, count: u32, offset: u64, out: u32);
        fd_read(fd: u32, iovs: u32, count: u32, out: u32);
        fd_readdir(fd: u32, buffer: u32, len: u32, cookie: u64, out: u32);
        fd_tell(fd: u32, out: u32);
        fd_write(fd: u32, iovs: u32, count: u32, out: u32);
        path_create_directory(fd: u32, path: u32, len: u32);
        path_filestat_set_times(fd: u32, lookup: u32, path: u32, len: u32, accessed: u64, modified: u64, flags: u32);
        path_link(old_fd: u32, lookup: u32, old_path: u32, old_len: u32, new_fd: u32, new_path: u32, new_len: u32);
        path_open(fd: u32, lookup: u32, path: u32, len: u32, how: u32, base: u64, inherit: u64, flags: u32, out: u32);
        path_readlink(fd: u32, path: u32, path_len: u32, buffer: u32, len: u32, out: u32);
        path_remove_directory(fd: u32, path: u32, len: u32);
        path_rename(old_fd: u32, old_path: u32, old_len: u32, new_fd: u32, new_path: u32, new_len: u32);
        path_symlink(target: u32, target_len: u32, fd: u32, path: u32, len: u32);
        path_unlink_file(fd: u32, path: u32, len: u32);
        random_get(buffer: u32, len: u32);
    }

    without_memory! {
        [PREVIEW_1, UNSTABLE];
        fd_advise(fd: u32, offset: u64, len: u64, advice: u32);
        fd_allocate(fd: u32, offset: u64, len: u64);
        fd_close(fd: u32);
        fd_datasync(fd: u32);
        fd_fdstat_set_flags(fd: u32, flags: u32);
        fd_fdstat_set_rights(fd: u32, rights: u64, inheriting: u64);
        fd_filestat_set_size(fd: u32, size: u64);
        fd_filestat_set_times(fd: u32, accessed: u64, modified: u64, flags: u32);
        fd_renumber(from: u32, to: u32);
        fd_sync(fd: u32);
        proc_raise(signal: u32);
        sched_yield();
        sock_recv(fd: u32, iovs: u32, count: u32, flags: u32, out: u32, flags_out: u32);
        sock_send(fd: u32, iovs: u32, count: u32, flags: u32, out: u32);
        sock_shutdown(fd: u32, how: u32);
    }

    with_memory! {
        [PREVIEW_1];
        fd_filestat_get(fd: u32, out: u32) => WasiCtx::fd_filestat_get::<abi::Filestat>;
        fd_seek(fd: u32, offset: i64, whence: u32, out: u32);
        path_filestat_get(fd: u32, lookup: u32, path: u32, len: u32, out: u32)
            => WasiCtx::path_filestat_get::<abi::Filestat>;
        poll_oneoff(subscriptions: u32, events_out: u32, count: u32, out: u32);
    }

    without_memory! {
        [PREVIEW_1];
        sock_accept(fd: u32, flags: u32, out: u32);
    }

    with_memory! {
        [UNSTABLE];
        fd_filestat_get(fd: u32, out: u32) => WasiCtx::fd_filestat_get::<unstable::Filestat>;
        fd_seek(fd: u32, offset: i64, whence: u32, out: u32) => WasiCtx::unstable_fd_seek;
        path_filestat_get(fd: u32, lookup: u32, path: u32, len: u32, out: u32)
            => WasiCtx::path_filestat_get::<unstable::Filestat>;
        poll_oneoff(subscriptions: u32, events_out: u32, count: u32, out: u32) => WasiCtx::unstable_poll_oneoff;
    }

    for module in [PREVIEW_1, UNSTABLE] {
        linker.func_wrap(module, "proc_exit", |_: Caller<'_, T>, status: i32| -> stoker::Result<()> {
            Err(stoker::Error::exit(status))
        });
    }
}

/// Finds the caller's context and its memory. A shared memory is kept in `shared` for the length of the call.
fn context_and_memory<'a, T: 'static>(
    caller: &'a mut Caller<'_, T>,
    get: fn(&mut T) -> &mut WasiCtx,
    shared: &'a mut Option<SharedMemory>,
    call: &str,
) -> stoker::Result<(&'a mut WasiCtx, Memory<'a>)> {
    update_clocks(caller, get);
    let export = caller.get_export("memory");
    if let Some(memory) = export.and_then(Extern::into_memory) {
        let (bytes, data) = memory.data_and_store_mut(caller);
        return Ok((get(data), Memory::Private(bytes)));
    }
    let Some(memory) = export.and_then(|export| export.into_shared_memory(caller)) else {
        return Err(stoker::Error::host(format!("{call}: the module exports no memory named `memory`")));
    };
    let time_waited = caller.time_waited();
    let ctx = get(caller.data_mut());
    ctx.host.clocks.set_time_waited(time_waited);
    Ok((ctx, Memory::Shared(shared.insert(memory))))
}

impl SharedBytes for SharedMemory {
    fn size(&self) -> usize {
        self.data_size()
    }

    fn load(&self, offset: usize, bytes: &mut [u8]) {
        self.read(offset, bytes).expect("the range has been checked");
    }

    fn store(&self, offset: usize, bytes: &[u8]) {
        self.write(offset, bytes).expect("the range has been checked");
    }
}

/// What the guest gets back from `call`, unless its run ends here.
fn errno(call: &str, result: Result) -> stoker::Result<u32> {
    match result {
        Ok(()) => Ok(0),
        Err(Error::Errno(errno)) => Ok(errno as u32),
        Err(Error::Fault(fault)) => Err(stoker::Error::host(format!("{call}: {fault}"))),
        Err(Error::Interrupted) => Err(Trap::Interrupted.into()),
    }
}
