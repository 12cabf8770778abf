//! `wasi:http` 0.2 for Stoker, over HTTP/1.1.
//!
//! A [`Server`] serves a component that exports the incoming handler, with a new instance for each request:
//!
//! ```no_run
//! use std::net::TcpListener;
//!
//! use stoker::component::Component;
//! use stoker::{Config, Engine};
//! use stoker_wasi_http::Server;
//!
//! let engine = Engine::new(Config::new().interruptible(true));
//! let component = Component::from_file(&engine, "handler.wasm")?;
//! Server::new(&engine, &component)?.serve(TcpListener::bind("127.0.0.1:8080")?)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`add_to_linker`] gives any component the types and the outgoing handler. It can send no request unless its [`HttpOptions`]
//! allow that, and no thread is started until it does.
//!
//! Each folder imports only from those below it:
//!
//! | Folder | Holds |
//! |---|---|
//! | `server` | Connections, and the threads that run guests |
//! | `bindings` | The functions that a guest imports |
//! | `client` | Outgoing requests and TLS |
//! | `message` | Requests, responses and their fields |
//! | `body` | The streams between a guest and a connection |

#![forbid(unsafe_code)]

mod allowance;
mod bindings;
mod body;
mod client;
mod ctx;
mod error_code;
mod message;
mod server;

pub use bindings::add_to_linker;
pub use ctx::{HttpCtx, HttpOptions};
pub use server::{Ended, Guest, Limits, Outcome, Server, ServerHandle, Statistics};
pub use {http, rustls};

/// Takes a lock whose data stays consistent even if a holder panics.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
