//! TCP sockets, and the states that they go through.
//!
//! The kernel binds and listens at once, in `start-bind` and `start-listen`. Only a connection is ever really in progress.
//!
//! The C library takes `invalid-state` for a fault of its own, and aborts. So nothing that a peer or the kernel does may lead to that
//! code: a socket remembers why it closed, and who its peer was.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rustix::net::{SocketFlags, SocketType, acceptfrom_with, bind, connect, listen, sockopt};
use stoker::component::Resource;

use super::connection::{Connection, ShutdownType};
use super::options::{self, HasOptions};
use super::types::{ErrorCode, Family, IpSocketAddress, unicast};
use super::{NetworkHandle, Result, Socket};
use crate::host::error::Errno;
use crate::p2::bind::Interface;
use crate::p2::{DynInputStream, DynOutputStream, Pollable, Wait, subscribe};
use crate::{SocketAddrUse, WasiCtx};

/// As in Wasmtime, and in Rust's standard library.
const DEFAULT_BACKLOG: i32 = 128;

type Handle = Resource<TcpSocket>;
type Input = Resource<DynInputStream>;
type Output = Resource<DynOutputStream>;

pub(super) struct TcpSocket {
    socket: Socket,
    state: State,
    backlog: i32,
}

enum State {
    Unbound,
    BindStarted,
    Bound,
    ListenStarted,
    Listening,
    Connecting(SocketAddr),
    /// The connection failed as it began. The guest hears of that when it finishes, as of any other failure.
    ConnectFailed(ErrorCode),
    Connected(Arc<Connection>, SocketAddr),
    Closed(ErrorCode),
}

impl TcpSocket {
    /// The error for an operation that cannot start in this state.
    fn refusal(&self) -> ErrorCode {
        match self.state {
            State::BindStarted | State::ListenStarted | State::Connecting(_) | State::ConnectFailed(_) => {
                ErrorCode::ConcurrencyConflict
            }
            _ => ErrorCode::InvalidState,
        }
    }
}

impl HasOptions for TcpSocket {
    const METHOD: &str = "[method]tcp-socket.";

    fn socket(&self) -> Result<&Socket> {
        if let State::Closed(code) = self.state { Err(code.into()) } else { Ok(&self.socket) }
    }
}

impl Pollable for TcpSocket {
    fn ready(&mut self, wait: &mut Wait) -> bool {
        match self.state {
            State::Connecting(_) => wait.writable(&self.socket.fd),
            State::Listening => wait.readable(&self.socket.fd),
            _ => true,
        }
    }
}

pub(super) fn define<T: 'static>(it: &mut Interface<'_, T>) {
    it.resource::<TcpSocket>("tcp-socket");
    it.fallible("[method]tcp-socket.start-bind", start_bind);
    it.fallible("[method]tcp-socket.finish-bind", finish_bind);
    it.fallible("[method]tcp-socket.start-connect", start_connect);
    it.fallible("[method]tcp-socket.finish-connect", finish_connect);
    it.fallible("[method]tcp-socket.start-listen", start_listen);
    it.fallible("[method]tcp-socket.finish-listen", finish_listen);
    it.fallible("[method]tcp-socket.accept", accept);
    it.fallible("[method]tcp-socket.local-address", local_address);
    it.fallible("[method]tcp-socket.remote-address", remote_address);
    it.fallible("[method]tcp-socket.set-listen-backlog-size", set_backlog);
    it.fallible("[method]tcp-socket.shutdown", shutdown);
    it.func("[method]tcp-socket.is-listening", |ctx, (this,): (Handle,)| {
        Ok(matches!(ctx.table().get(&this)?.state, State::Listening))
    });
    it.func("[method]tcp-socket.address-family", |ctx, (this,): (Handle,)| Ok(ctx.table().get(&this)?.socket.family));
    it.func("[method]tcp-socket.subscribe", |ctx, (this,): (Handle,)| subscribe(ctx.table(), &this));
    options::define_common::<T, TcpSocket>(it, "hop-limit");
    options::define_keep_alive::<T, TcpSocket>(it);
}

pub(super) fn create(ctx: &mut WasiCtx, (family,): (Family,)) -> Result<Handle> {
    let socket = Socket::new(ctx, family, SocketType::STREAM)?;
    Ok(ctx.table().push(TcpSocket { socket, state: State::Unbound, backlog: DEFAULT_BACKLOG })?)
}

fn start_bind(ctx: &mut WasiCtx, (this, _, address): (Handle, NetworkHandle, IpSocketAddress)) -> Result {
    let (table, network) = ctx.p2.table_and_network();
    let tcp = table.get_mut(&this)?;
    let State::Unbound = tcp.state else { return Err(tcp.refusal().into()) };
    let address = unicast(tcp.socket.family.local(address)?)?;
    network.permit(address, SocketAddrUse::TcpBind)?;
    // A connection in TIME_WAIT must not keep its port from being bound again. Linux needs this on the old socket too.
    sockopt::set_socket_reuseaddr(&tcp.socket.fd, true)?;
    bind(&tcp.socket.fd, &address)?;
    tcp.state = State::BindStarted;
    Ok(())
}

fn finish_bind(ctx: &mut WasiCtx, (this,): (Handle,)) -> Result {
    let tcp = ctx.table().get_mut(&this)?;
    let State::BindStarted = tcp.state else { return Err(ErrorCode::NotInProgress.into()) };
    tcp.state = State::Bound;
    Ok(())
}

fn start_connect(ctx: &mut WasiCtx, (this, _, address): (Handle, NetworkHandle, IpSocketAddress)) -> Result {
    let (table, network) = ctx.p2.table_and_network();
    let tcp = table.get_mut(&this)?;
    let (State::Unbound | State::Bound) = tcp.state else { return Err(tcp.refusal().into()) };
    let address = unicast(tcp.socket.family.remote(address)?)?;
    let started = network.permit(address, SocketAddrUse::TcpConnect).and_then(|()| connect(&tcp.socket.fd, &address));
    tcp.state = match started {
        Ok(()) | Err(Errno::INPROGRESS) => State::Connecting(address),
        // How Linux says that it has no port left for an implicit bind.
        Err(Errno::ADDRNOTAVAIL) => State::ConnectFailed(ErrorCode::AddressInUse),
        Err(errno) => State::ConnectFailed(errno.into()),
    };
    Ok(())
}

fn finish_connect(ctx: &mut WasiCtx, (this,): (Handle,)) -> Result<(Input, Output)> {
    let tcp = ctx.table().get_mut(&this)?;
    let outcome = match tcp.state {
        State::Connecting(_) if !tcp.socket.is_writable()? => return Err(ErrorCode::WouldBlock.into()),
        State::Connecting(peer) => sockopt::socket_error(&tcp.socket.fd)?.map(|()| peer).map_err(ErrorCode::from),
        State::ConnectFailed(code) => Err(code),
        _ => return Err(ErrorCode::NotInProgress.into()),
    };
    let peer = outcome.inspect_err(|&code| tcp.state = State::Closed(code))?;
    establish(ctx, &this, peer)
}

/// Marks a socket as connected, and makes its streams.
fn establish(ctx: &mut WasiCtx, handle: &Handle, peer: SocketAddr) -> Result<(Input, Output)> {
    let table = ctx.p2.table();
    let tcp = table.get_mut(handle)?;
    let connection = Connection::new(tcp.socket.clone());
    let (input, output) = connection.streams(ctx.host.waiter());
    tcp.state = State::Connected(connection, peer);
    Ok((table.push_child(input, handle)?, table.push_child(output, handle)?))
}

fn start_listen(ctx: &mut WasiCtx, (this,): (Handle,)) -> Result {
    let (table, network) = ctx.p2.table_and_network();
    let tcp = table.get_mut(&this)?;
    let State::Bound = tcp.state else { return Err(tcp.refusal().into()) };
    let permitted = network.permit(tcp.socket.local_address()?, SocketAddrUse::TcpListen);
    let started = permitted.and_then(|()| listen(&tcp.socket.fd, tcp.backlog));
    tcp.state = started.map_or_else(|errno| State::Closed(errno.into()), |()| State::ListenStarted);
    Ok(started?)
}

fn finish_listen(ctx: &mut WasiCtx, (this,): (Handle,)) -> Result {
    let tcp = ctx.table().get_mut(&this)?;
    let State::ListenStarted = tcp.state else { return Err(ErrorCode::NotInProgress.into()) };
    tcp.state = State::Listening;
    Ok(())
}

/// Linux passes the listener's options on to the new socket, as WASI asks.
fn accept(ctx: &mut WasiCtx, (this,): (Handle,)) -> Result<(Handle, Input, Output)> {
    let (table, network) = ctx.p2.table_and_network();
    let listener = table.get(&this)?;
    let State::Listening = listener.state else { return Err(ErrorCode::InvalidState.into()) };
    let (fd, peer) = acceptfrom_with(&listener.socket.fd, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK)?;
    let peer = SocketAddr::try_from(peer.ok_or(ErrorCode::ConnectionAborted)?)?;
    if network.permit(peer, SocketAddrUse::TcpAccept).is_err() {
        // Closing it then resets it. If others are waiting, the listener is still ready.
        sockopt::set_socket_linger(&fd, Some(Duration::ZERO))?;
        return Err(ErrorCode::WouldBlock.into());
    }
    let socket = Socket { fd: fd.into(), family: listener.socket.family };
    let client = table.push(TcpSocket { socket, state: State::Connecting(peer), backlog: DEFAULT_BACKLOG })?;
    let (input, output) = establish(ctx, &client, peer)?;
    Ok((client, input, output))
}

fn local_address(ctx: &mut WasiCtx, (this,): (Handle,)) -> Result<IpSocketAddress> {
    let tcp = ctx.table().get(&this)?;
    match tcp.state {
        State::Unbound | State::BindStarted => Err(ErrorCode::InvalidState.into()),
        State::ConnectFailed(code) | State::Closed(code) => Err(code.into()),
        _ => Ok(tcp.socket.local_address()?.into()),
    }
}

fn remote_address(ctx: &mut WasiCtx, (this,): (Handle,)) -> Result<IpSocketAddress> {
    match ctx.table().get(&this)?.state {
        State::Connected(_, peer) => Ok(peer.into()),
        State::Closed(code) => Err(code.into()),
        _ => Err(ErrorCode::InvalidState.into()),
    }
}

fn set_backlog(ctx: &mut WasiCtx, (this, size): (Handle, u64)) -> Result {
    let tcp = ctx.table().get_mut(&this)?;
    let backlog = options::c_int(size)?;
    match tcp.state {
        State::Unbound | State::BindStarted | State::Bound => tcp.backlog = backlog,
        State::ListenStarted | State::Listening => listen(&tcp.socket.fd, backlog)?,
        State::Closed(code) => return Err(code.into()),
        _ => return Err(ErrorCode::InvalidState.into()),
    }
    Ok(())
}

fn shutdown(ctx: &mut WasiCtx, (this, how): (Handle, ShutdownType)) -> Result {
    let State::Connected(connection, _) = &ctx.table().get(&this)?.state else {
        return Err(ErrorCode::InvalidState.into());
    };
    connection.shut_down(how);
    Ok(())
}
