//! Responses.

use http::StatusCode;
use stoker::component::Resource;
use stoker_wasi::p2::subscribe;

use super::Interface;
use crate::client::FutureResponse;
use crate::error_code::ErrorCode;
use crate::message::{Fields, IncomingResponse, OutgoingResponse, ResponseOutparam};

pub(super) fn define<T>(types: &mut Interface<'_, T>) {
    define_incoming(types);
    define_outgoing(types);
}

fn define_incoming<T>(types: &mut Interface<'_, T>) {
    type This = IncomingResponse;

    types.resource::<This>("incoming-response");
    types.getter("[method]incoming-response.status", |this: &This| this.status.as_u16());
    types.headers("[method]incoming-response.headers", |this: &This| &this.headers);
    types.func("[method]incoming-response.consume", |view, (this,): (Resource<This>,)| {
        let body = view.get(&this)?.body.take();
        view.push_if_any(body)
    });

    types.resource::<FutureResponse>("future-incoming-response");
    types.func("[method]future-incoming-response.subscribe", |view, (this,): (Resource<FutureResponse>,)| {
        subscribe(view.table(), &this)
    });
    types.func("[method]future-incoming-response.get", |view, (this,): (Resource<FutureResponse>,)| {
        Ok(match view.wasi.table().get_mut(&this)?.get(view.http)? {
            None => None,
            Some(Err(())) => Some(Err(())),
            Some(Ok(Err(error))) => Some(Ok(Err(error))),
            Some(Ok(Ok(response))) => Some(Ok(Ok(view.push(response)?))),
        })
    });
}

fn define_outgoing<T>(types: &mut Interface<'_, T>) {
    type This = OutgoingResponse;
    type Outparam = Resource<ResponseOutparam>;

    types.resource::<This>("outgoing-response");
    types.func("[constructor]outgoing-response", |view, (headers,): (Resource<Fields>,)| {
        let headers = view.take(headers)?;
        view.push(This::new(headers))
    });
    types.getter("[method]outgoing-response.status-code", |this: &This| this.status.as_u16());
    types.setter("[method]outgoing-response.set-status-code", |this: &mut This, status: u16| {
        Ok(StatusCode::from_u16(status).map(|status| this.status = status).map_err(drop))
    });
    types.headers("[method]outgoing-response.headers", |this: &This| &this.content.headers);
    types.func("[method]outgoing-response.body", |view, (this,): (Resource<This>,)| {
        let body = view.wasi.table().get_mut(&this)?.content.open_body(view.http);
        view.push_if_any(body)
    });

    types.resource::<ResponseOutparam>("response-outparam");
    types.define(
        "[static]response-outparam.set",
        |view, (this, response): (Outparam, Result<Resource<This>, ErrorCode>)| {
            let response = match response {
                Ok(response) => Ok(view.take(response)?),
                Err(error) => Err(error),
            };
            view.take(this)?.set(response);
            Ok(())
        },
    );
    // The interface lets a host do without these, and `hyper` cannot send them.
    types.func(
        "[method]response-outparam.send-informational",
        |view, (_, status, headers): (Outparam, u16, Resource<Fields>)| {
            view.take(headers)?;
            Ok(Err::<(), _>(match status {
                100..200 => ErrorCode::internal("informational responses are not supported"),
                _ => ErrorCode::HttpProtocolError,
            }))
        },
    );
}
