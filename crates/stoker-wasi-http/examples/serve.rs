//! Serves a component with a host function and limits of the embedder's own, until standard input ends.
//!
//! `cargo run --example serve -- handler.wasm`

use std::net::TcpListener;
use std::time::Duration;
use std::{env, io, thread};

use stoker::component::Component;
use stoker::{Config, Engine};
use stoker_wasi_http::{Guest, Limits, Server};

/// What the host keeps for each request.
#[derive(Default)]
struct Tickets(u32);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let engine = Engine::new(Config::new().interruptible(true));
    let component = Component::from_file(&engine, env::args_os().nth(1).ok_or("usage: serve COMPONENT")?)?;

    let mut linker = Guest::<Tickets>::linker()?;
    linker.instance("example:host/tickets").func_wrap("next", |mut caller, ()| {
        let Tickets(count) = &mut caller.data_mut().data;
        *count += 1;
        Ok((*count,))
    });

    let mut limits = Limits::default();
    limits.timeout = Duration::from_secs(2);
    let server = Server::with_imports(&engine, linker.instantiate_pre(&component)?, Tickets::default)?
        .limits(limits)
        .on_end(|ended| println!("{} {} took {:?}: {:?}", ended.method, ended.uri, ended.took, ended.outcome));

    let handle = server.handle();
    thread::spawn(move || {
        _ = io::copy(&mut io::stdin(), &mut io::sink());
        handle.shut_down();
    });
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("http://{}/", listener.local_addr()?);
    Ok(server.serve(listener)?)
}
