//! `wasi:sockets`. Each socket is a descriptor of the host's that never blocks.

mod connection;
mod datagrams;
mod lookup;
mod options;
mod tcp;
mod types;
mod udp;

use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::net::{SocketType, getsockname};
use stoker::component::Resource;

use self::connection::ConnectionError;
use self::types::{ErrorCode, Family};
use super::IoError;
use super::bind::{Binder, Failure, wasi};
use crate::WasiCtx;
use crate::host::error::Errno;

type Result<T = ()> = std::result::Result<T, Failure<ErrorCode>>;

/// The resource `network`. All are alike: what a guest may reach is its context's to say.
struct NetworkToken;
type NetworkHandle = Resource<NetworkToken>;

pub(super) fn define<T: 'static>(binder: &mut Binder<'_, T>) {
    let mut network = binder.interface(wasi!("sockets/network"));
    network.resource::<NetworkToken>("network");
    network.func("network-error-code", |ctx, (error,): (Resource<IoError>,)| {
        Ok(ctx.table().get(&error)?.downcast_ref().map(|&ConnectionError(errno)| ErrorCode::from(errno)))
    });
    let mut instance = binder.interface(wasi!("sockets/instance-network"));
    instance.func("instance-network", |ctx, ()| Ok(ctx.table().push(NetworkToken)?));

    binder.interface(wasi!("sockets/tcp-create-socket")).fallible("create-tcp-socket", tcp::create);
    binder.interface(wasi!("sockets/udp-create-socket")).fallible("create-udp-socket", udp::create);
    tcp::define(&mut binder.interface(wasi!("sockets/tcp")));
    udp::define(&mut binder.interface(wasi!("sockets/udp")));
    lookup::define(&mut binder.interface(wasi!("sockets/ip-name-lookup")));
}

/// What the two kinds have in common. Clones are the same socket.
#[derive(Clone)]
struct Socket {
    fd: Arc<OwnedFd>,
    family: Family,
}

impl Socket {
    fn new(ctx: &mut WasiCtx, family: Family, kind: SocketType) -> Result<Self> {
        let fd = ctx.p2.options.network.socket(family.into(), kind)?.into();
        ctx.observe_network();
        Ok(Self { fd, family })
    }

    fn local_address(&self) -> Result<SocketAddr> {
        Ok(getsockname(&self.fd)?.try_into()?)
    }

    /// Whether it can be written now, or has failed.
    fn is_writable(&self) -> std::result::Result<bool, Errno> {
        let set = &mut [PollFd::new(&self.fd, PollFlags::OUT)];
        Ok(retry_on_intr(|| poll(set, Some(&Timespec::default())))? > 0)
    }
}
