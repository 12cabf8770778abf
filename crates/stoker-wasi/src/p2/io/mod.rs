//! `wasi:io`: streams, pollables and their errors.

pub(super) mod error;
pub(super) mod file;
pub(super) mod input;
pub(super) mod output;
pub(super) mod poll;
pub(super) mod wait;

use stoker::Result;
use stoker::component::{ComponentNamedList, ComponentType, Lift, Lower, Resource, WasmList};

use self::error::{IoError, StreamError, StreamResult};
use self::input::DynInputStream;
use self::output::DynOutputStream;
use self::poll::{DynPollable, subscribe};
use super::bind::{Binder, Interface, wasi};
use crate::WasiCtx;
use crate::host::Host;

type Input = Resource<DynInputStream>;
type Output = Resource<DynOutputStream>;

/// The most that one read gives, however much the guest asks for. The buffer stays in the processor's cache.
pub(super) const MAX_READ: u64 = 64 * 1024;

pub(super) fn define<T: 'static>(binder: &mut Binder<'_, T>) {
    let mut error = binder.interface(wasi!("io/error"));
    error.resource::<IoError>("error");
    error.func("[method]error.to-debug-string", |ctx, (this,): (Resource<IoError>,)| {
        Ok(ctx.table().get(&this)?.to_string())
    });

    let mut poll = binder.interface(wasi!("io/poll"));
    poll.resource::<DynPollable>("pollable");
    poll.func("[method]pollable.ready", |ctx, (this,)| poll::is_ready(ctx, &this));
    poll.procedure("[method]pollable.block", |ctx, (this,)| poll::block(ctx, &this));
    poll.func("poll", |ctx, (list,): (Vec<Resource<DynPollable>>,)| poll::poll(ctx, &list));

    let mut streams = binder.interface(wasi!("io/streams"));
    define_input(&mut streams);
    define_output(&mut streams);
}

fn define_input<T: 'static>(it: &mut Interface<'_, T>) {
    it.resource_with("input-stream", |ctx, stream: DynInputStream| stream.close(&mut ctx.host));
    it.func("[method]input-stream.subscribe", |ctx, (this,): (Input,)| subscribe(ctx.table(), &this));
    it.stream("[method]input-stream.read", |ctx, (this, len)| read(ctx, &this, len));
    it.stream("[method]input-stream.blocking-read", |ctx, (this, len)| blocking_read(ctx, &this, len));
    it.stream("[method]input-stream.skip", |ctx, (this, len)| Ok(read(ctx, &this, len)?.len() as u64));
    it.stream(
        "[method]input-stream.blocking-skip",
        |ctx, (this, len)| Ok(blocking_read(ctx, &this, len)?.len() as u64),
    );
}

fn define_output<T: 'static>(it: &mut Interface<'_, T>) {
    it.resource_with("output-stream", |ctx, stream: DynOutputStream| stream.close(&mut ctx.host));
    it.func("[method]output-stream.subscribe", |ctx, (this,): (Output,)| subscribe(ctx.table(), &this));
    it.stream("[method]output-stream.check-write", |ctx, (this,): (Output,)| {
        Ok(ctx.table().get_mut(&this)?.check_write()? as u64)
    });
    it.write("[method]output-stream.write", DynOutputStream::write);
    it.write("[method]output-stream.blocking-write-and-flush", DynOutputStream::blocking_write_and_flush);
    it.stream("[method]output-stream.flush", |ctx, (this,): (Output,)| ctx.table().get_mut(&this)?.flush());
    it.stream("[method]output-stream.blocking-flush", |ctx, (this,): (Output,)| {
        ctx.p2.table().get_mut(&this)?.blocking_flush(&mut ctx.host)
    });
    it.stream("[method]output-stream.write-zeroes", |ctx, (this, len): (Output, u64)| {
        ctx.p2.table().get_mut(&this)?.write_zeroes(&mut ctx.host, len)
    });
    it.stream("[method]output-stream.blocking-write-zeroes-and-flush", |ctx, (this, len): (Output, u64)| {
        ctx.p2.table().get_mut(&this)?.blocking_write_zeroes_and_flush(&mut ctx.host, len)
    });
    it.stream("[method]output-stream.splice", |ctx, (this, source, len): (Output, Input, u64)| {
        let permit = ctx.table().get_mut(&this)?.check_write()?;
        let bytes = read(ctx, &source, len.min(permit as u64))?;
        ctx.p2.table().get_mut(&this)?.write(&mut ctx.host, &bytes)?;
        Ok(bytes.len() as u64)
    });
    it.stream("[method]output-stream.blocking-splice", |ctx, (this, source, len): (Output, Input, u64)| {
        let permit = ctx.p2.table().get_mut(&this)?.await_permit(&mut ctx.host)?;
        let bytes = if len == 0 { Vec::new() } else { blocking_read(ctx, &source, len.min(permit as u64))? };
        ctx.p2.table().get_mut(&this)?.write(&mut ctx.host, &bytes)?;
        Ok(bytes.len() as u64)
    });
}

fn read(ctx: &mut WasiCtx, stream: &Input, len: u64) -> StreamResult<Vec<u8>> {
    ctx.p2.table().get_mut(stream)?.read(&mut ctx.host, len.min(MAX_READ) as usize)
}

fn blocking_read(ctx: &mut WasiCtx, stream: &Input, len: u64) -> StreamResult<Vec<u8>> {
    ctx.p2.table().get_mut(stream)?.blocking_read(&mut ctx.host, len.min(MAX_READ) as usize)
}

/// `stream-error`, as the guest gets it.
#[derive(ComponentType, Lower)]
#[component(variant)]
enum GuestError {
    LastOperationFailed(Resource<IoError>),
    Closed,
}

fn for_guest<R>(ctx: &mut WasiCtx, result: StreamResult<R>) -> Result<(Result<R, GuestError>,)> {
    let result = match result {
        Ok(value) => Ok(value),
        Err(StreamError::Closed) => Err(GuestError::Closed),
        Err(StreamError::LastOperationFailed(error)) => Err(GuestError::LastOperationFailed(ctx.table().push(error)?)),
        Err(StreamError::Trap(error)) => return Err(error),
    };
    Ok((result,))
}

impl<T: 'static> Interface<'_, T> {
    /// A function whose result is `result<R, stream-error>`.
    fn stream<P, R>(&mut self, name: &str, func: fn(&mut WasiCtx, P) -> StreamResult<R>)
    where
        P: ComponentNamedList + Lift + 'static,
        R: Lower + 'static,
    {
        let get = self.get;
        self.with_caller(name, move |caller, params| {
            let ctx = get(caller.data_mut());
            let result = func(ctx, params);
            for_guest(ctx, result)
        });
    }

    /// A method that writes bytes from where they lie in the guest's memory.
    fn write(&mut self, name: &str, write: fn(&mut DynOutputStream, &mut Host, &[u8]) -> StreamResult<()>) {
        let get = self.get;
        self.with_caller(name, move |caller, (this, contents): (Output, WasmList<u8>)| {
            let (bytes, data) = contents.bytes_and_data_mut(caller);
            let ctx = get(data);
            let result = write(ctx.p2.table().get_mut(&this)?, &mut ctx.host, bytes);
            for_guest(ctx, result)
        });
    }
}
