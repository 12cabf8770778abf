//! Bodies and their trailers.

use stoker::component::Resource;
use stoker_wasi::p2::{DynInputStream, DynOutputStream, IoError, Pollable, subscribe};

use super::Interface;
use crate::body::{FutureTrailers, IncomingBody, OutgoingBody};
use crate::error_code::ErrorCode;
use crate::message::Fields;

pub(super) fn define<T>(types: &mut Interface<'_, T>) {
    define_incoming(types);
    define_outgoing(types);
    types.getter("http-error-code", |error: &IoError| error.downcast_ref::<ErrorCode>().cloned());
}

fn define_incoming<T>(types: &mut Interface<'_, T>) {
    types.resource::<IncomingBody>("incoming-body");
    types.func("[method]incoming-body.stream", |view, (this,): (Resource<IncomingBody>,)| {
        let Some(mut stream) = view.get(&this)?.stream() else { return Ok(Err(())) };
        if view.wasi.is_deterministic() {
            stream.gather(view.wasi, view.http)?;
        }
        Ok(Ok(view.table().push_child(DynInputStream::new(stream), &this)?))
    });
    types.func("[static]incoming-body.finish", |view, (this,): (Resource<IncomingBody>,)| {
        let trailers = view.take(this)?.finish();
        view.push(trailers)
    });

    types.resource::<FutureTrailers>("future-trailers");
    types.func("[method]future-trailers.subscribe", |view, (this,): (Resource<FutureTrailers>,)| {
        subscribe(view.table(), &this)
    });
    types.func("[method]future-trailers.get", |view, (this,): (Resource<FutureTrailers>,)| {
        let mut future = view.get(&this)?.clone();
        // Whether they had come yet would tell the guest how fast its client is.
        if view.wasi.is_deterministic() {
            view.wasi.block_on(|wait| future.ready(wait))?;
        }
        Ok(match future.get() {
            None => None,
            Some(Err(())) => Some(Err(())),
            Some(Ok(Err(error))) => Some(Ok(Err(error))),
            Some(Ok(Ok(trailers))) => {
                let trailers = trailers.map(|trailers| view.push(Fields::received(view.http, trailers)?));
                Some(Ok(Ok(trailers.transpose()?)))
            }
        })
    });
}

fn define_outgoing<T>(types: &mut Interface<'_, T>) {
    type This = Resource<OutgoingBody>;

    types.resource::<OutgoingBody>("outgoing-body");
    types.func("[method]outgoing-body.write", |view, (this,): (This,)| {
        let Some(stream) = view.get(&this)?.stream() else { return Ok(Err(())) };
        if view.wasi.is_deterministic() {
            view.get(&this)?.never_hold_back();
        }
        Ok(Ok(view.table().push_child(DynOutputStream::new(stream), &this)?))
    });
    types.func("[static]outgoing-body.finish", |view, (this, trailers): (This, Option<Resource<Fields>>)| {
        let trailers = trailers.map(|trailers| view.take(trailers)).transpose()?;
        Ok(view.take(this)?.finish(trailers.map(Fields::into_map)))
    });
}
