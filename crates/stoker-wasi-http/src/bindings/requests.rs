//! Requests, their options, and the outgoing handler.

use std::time::Duration;

use stoker::component::Resource;

use super::Interface;
use crate::client;
use crate::error_code::ErrorCode;
use crate::message::{Fields, IncomingRequest, Method, OutgoingRequest, RequestOptions, Scheme};

pub(super) fn define<T>(types: &mut Interface<'_, T>) {
    define_incoming(types);
    define_outgoing(types);
    define_options(types);
}

fn define_incoming<T>(types: &mut Interface<'_, T>) {
    type This = IncomingRequest;

    types.resource::<This>("incoming-request");
    types.getter("[method]incoming-request.method", |this: &This| Method::new(this.method.as_str()));
    types.getter("[method]incoming-request.path-with-query", |this: &This| {
        this.uri.path_and_query().map(ToString::to_string)
    });
    types.getter("[method]incoming-request.scheme", |this: &This| {
        Some(this.uri.scheme_str().map_or(Scheme::Http, Scheme::new))
    });
    types.getter("[method]incoming-request.authority", |this: &This| this.authority.as_ref().map(ToString::to_string));
    types.headers("[method]incoming-request.headers", |this: &This| &this.headers);
    types.func("[method]incoming-request.consume", |view, (this,): (Resource<This>,)| {
        let body = view.get(&this)?.body.take();
        view.push_if_any(body)
    });
}

fn define_outgoing<T>(types: &mut Interface<'_, T>) {
    type This = OutgoingRequest;

    types.resource::<This>("outgoing-request");
    types.func("[constructor]outgoing-request", |view, (headers,): (Resource<Fields>,)| {
        let headers = view.take(headers)?;
        view.push(This::new(view.http, headers))
    });
    types.getter("[method]outgoing-request.method", |this: &This| this.method.clone());
    types.setter("[method]outgoing-request.set-method", This::set_method);
    types.getter("[method]outgoing-request.path-with-query", |this: &This| this.path_with_query.clone());
    types.setter("[method]outgoing-request.set-path-with-query", This::set_path_with_query);
    types.getter("[method]outgoing-request.scheme", |this: &This| this.scheme.clone());
    types.setter("[method]outgoing-request.set-scheme", This::set_scheme);
    types.getter("[method]outgoing-request.authority", |this: &This| this.authority.clone());
    types.setter("[method]outgoing-request.set-authority", This::set_authority);
    types.headers("[method]outgoing-request.headers", |this: &This| &this.content.headers);
    types.func("[method]outgoing-request.body", |view, (this,): (Resource<This>,)| {
        let body = view.wasi.table().get_mut(&this)?.content.open_body(view.http);
        view.push_if_any(body)
    });
}

fn define_options<T>(types: &mut Interface<'_, T>) {
    type This = Resource<RequestOptions>;

    types.resource::<RequestOptions>("request-options");
    types.func("[constructor]request-options", |view, ()| view.push(RequestOptions::default()));
    let mut timeout = |name: &str, field: fn(&mut RequestOptions) -> &mut Option<Duration>| {
        types.func(&format!("[method]request-options.{name}"), move |view, (this,): (This,)| {
            Ok(field(view.get(&this)?).map(|time| time.as_nanos() as u64))
        });
        types.func(&format!("[method]request-options.set-{name}"), move |view, (this, time): (This, Option<u64>)| {
            *field(view.get(&this)?) = time.map(Duration::from_nanos);
            Ok(Ok::<(), ()>(()))
        });
    };
    timeout("connect-timeout", |options| &mut options.connect_timeout);
    timeout("first-byte-timeout", |options| &mut options.first_byte_timeout);
    timeout("between-bytes-timeout", |options| &mut options.between_bytes_timeout);
}

pub(super) fn define_handler<T>(handler: &mut Interface<'_, T>) {
    handler.func(
        "handle",
        |view, (request, options): (Resource<OutgoingRequest>, Option<Resource<RequestOptions>>)| {
            let request = view.take(request)?;
            let options = options.map(|options| view.take(options)).transpose()?.unwrap_or_default();
            // No peer can be made to answer alike in every run.
            if view.wasi.is_deterministic() {
                return Ok(Err(ErrorCode::HttpRequestDenied));
            }
            match request.seal().and_then(|request| client::send(view.http, request, options)) {
                Ok(response) => {
                    view.wasi.observe_network();
                    view.push(response).map(Ok)
                }
                Err(error) => Ok(Err(error)),
            }
        },
    );
}
