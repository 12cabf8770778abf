//! UDP sockets.

use std::net::SocketAddr;
use std::sync::Arc;

use rustix::net::{SocketType, bind, connect, connect_unspec};
use stoker::Error;
use stoker::component::Resource;

use super::datagrams::{self, Incoming, Outgoing};
use super::options::{self, HasOptions};
use super::types::{ErrorCode, Family, IpSocketAddress};
use super::{NetworkHandle, Result, Socket};
use crate::p2::bind::{Failure, Interface};
use crate::p2::{Pollable, Wait, subscribe};
use crate::{SocketAddrUse, WasiCtx};

type Handle = Resource<UdpSocket>;

pub(super) struct UdpSocket {
    socket: Socket,
    state: State,
    /// The only peer of its streams.
    remote: Option<SocketAddr>,
}

/// The addresses have the port that the kernel chose.
#[derive(Clone, Copy)]
enum State {
    Unbound,
    BindStarted(SocketAddr),
    Bound(SocketAddr),
}

impl HasOptions for UdpSocket {
    const METHOD: &str = "[method]udp-socket.";

    fn socket(&self) -> Result<&Socket> {
        Ok(&self.socket)
    }
}

/// Its one operation that could take time, binding, does not.
impl Pollable for UdpSocket {
    fn ready(&mut self, _: &mut Wait) -> bool {
        true
    }
}

pub(super) fn define<T: 'static>(it: &mut Interface<'_, T>) {
    it.resource::<UdpSocket>("udp-socket");
    it.fallible("[method]udp-socket.start-bind", start_bind);
    it.fallible("[method]udp-socket.finish-bind", finish_bind);
    it.fallible("[method]udp-socket.stream", stream);
    it.fallible("[method]udp-socket.local-address", local_address);
    it.fallible("[method]udp-socket.remote-address", remote_address);
    it.func("[method]udp-socket.address-family", |ctx, (this,): (Handle,)| Ok(ctx.table().get(&this)?.socket.family));
    it.func("[method]udp-socket.subscribe", |ctx, (this,): (Handle,)| subscribe(ctx.table(), &this));
    options::define_common::<T, UdpSocket>(it, "unicast-hop-limit");
    datagrams::define(it);
}

pub(super) fn create(ctx: &mut WasiCtx, (family,): (Family,)) -> Result<Handle> {
    let socket = Socket::new(ctx, family, SocketType::DGRAM)?;
    Ok(ctx.table().push(UdpSocket { socket, state: State::Unbound, remote: None })?)
}

fn start_bind(ctx: &mut WasiCtx, (this, _, address): (Handle, NetworkHandle, IpSocketAddress)) -> Result {
    let (table, network) = ctx.p2.table_and_network();
    let udp = table.get_mut(&this)?;
    match udp.state {
        State::Unbound => {}
        State::BindStarted(_) => return Err(ErrorCode::ConcurrencyConflict.into()),
        State::Bound(_) => return Err(ErrorCode::InvalidState.into()),
    }
    let address = udp.socket.family.local(address)?;
    network.permit(address, SocketAddrUse::UdpBind)?;
    bind(&udp.socket.fd, &address)?;
    udp.state = State::BindStarted(udp.socket.local_address()?);
    Ok(())
}

fn finish_bind(ctx: &mut WasiCtx, (this,): (Handle,)) -> Result {
    let udp = ctx.table().get_mut(&this)?;
    let State::BindStarted(local) = udp.state else { return Err(ErrorCode::NotInProgress.into()) };
    udp.state = State::Bound(local);
    Ok(())
}

fn stream(
    ctx: &mut WasiCtx,
    (this, remote): (Handle, Option<IpSocketAddress>),
) -> Result<(Resource<Incoming>, Resource<Outgoing>)> {
    let (table, network) = ctx.p2.table_and_network();
    let udp = table.get_mut(&this)?;
    if Arc::strong_count(&udp.socket.fd) > 1 {
        return Err(Failure::Trap(Error::host(
            "udp-socket.stream: the socket's earlier streams have not been dropped",
        )));
    }
    let State::Bound(local) = udp.state else { return Err(ErrorCode::InvalidState.into()) };
    let remote = remote.map(|address| udp.socket.family.remote(address)).transpose()?;
    if let Some(remote) = remote {
        network.permit(remote, SocketAddrUse::UdpSend)?;
        network.permit(remote, SocketAddrUse::UdpReceive)?;
    }

    if udp.remote.take().is_some() {
        connect_unspec(&udp.socket.fd)?;
        // Linux has now taken back the port, if it was the one to choose it.
        if udp.socket.local_address()?.port() == 0 {
            bind(&udp.socket.fd, &local).inspect_err(|_| udp.state = State::Unbound)?;
        }
    }
    if let Some(remote) = remote {
        connect(&udp.socket.fd, &remote)?;
        udp.remote = Some(remote);
    }
    let (incoming, outgoing) = datagrams::streams(&udp.socket, remote);
    Ok((table.push_child(incoming, &this)?, table.push_child(outgoing, &this)?))
}

fn local_address(ctx: &mut WasiCtx, (this,): (Handle,)) -> Result<IpSocketAddress> {
    let udp = ctx.table().get(&this)?;
    let State::Bound(_) = udp.state else { return Err(ErrorCode::InvalidState.into()) };
    Ok(udp.socket.local_address()?.into())
}

fn remote_address(ctx: &mut WasiCtx, (this,): (Handle,)) -> Result<IpSocketAddress> {
    Ok(ctx.table().get(&this)?.remote.ok_or(ErrorCode::InvalidState)?.into())
}
