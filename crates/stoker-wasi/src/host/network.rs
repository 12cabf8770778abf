//! What a guest may do on the network. No other module makes a socket.

use std::fmt;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with, sockopt};

use super::error::Errno;
use super::resolver::Resolver;

/// What a guest is about to do with an address, for [`socket_addr_check`](crate::WasiCtxBuilder::socket_addr_check).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SocketAddrUse {
    /// Bind a TCP socket to this local address.
    TcpBind,
    /// Listen on this local address.
    TcpListen,
    /// Accept a connection from this peer. One that is refused is reset.
    TcpAccept,
    /// Connect to this peer.
    TcpConnect,
    /// Bind a UDP socket to this local address.
    UdpBind,
    /// Send a datagram to this peer.
    UdpSend,
    /// Receive a datagram from this peer. One that is refused is dropped.
    UdpReceive,
}

type AddressCheck = dyn Fn(SocketAddr, SocketAddrUse) -> bool + Send + Sync;

/// The default grants nothing.
#[derive(Clone, Default)]
pub(crate) struct Network {
    pub check: Option<Arc<AddressCheck>>,
    /// Whether sockets of each kind may be made. Unless these say, they may if any address could be granted.
    pub tcp: Option<bool>,
    pub udp: Option<bool>,
    /// Present if names may be looked up.
    pub resolver: Option<Resolver>,
}

impl Network {
    /// Makes a socket that never blocks.
    pub(crate) fn socket(&self, family: AddressFamily, kind: SocketType) -> Result<OwnedFd, Errno> {
        let allowed = if kind == SocketType::STREAM { self.tcp } else { self.udp };
        if !allowed.unwrap_or(self.check.is_some()) {
            return Err(Errno::ACCESS);
        }
        let socket = socket_with(family, kind, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?;
        // Otherwise it would also reach IPv4 peers, under addresses that the embedder's check does not expect.
        if family == AddressFamily::INET6 {
            sockopt::set_ipv6_v6only(&socket, true)?;
        }
        Ok(socket)
    }

    pub(crate) fn permit(&self, address: SocketAddr, purpose: SocketAddrUse) -> Result<(), Errno> {
        match &self.check {
            Some(check) if check(address, purpose) => Ok(()),
            _ => Err(Errno::ACCESS),
        }
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Network").field("tcp", &self.tcp).field("udp", &self.udp).finish_non_exhaustive()
    }
}
