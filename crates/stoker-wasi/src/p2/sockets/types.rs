//! The values of `wasi:sockets/network`, and which addresses WASI accepts.

use std::net::{IpAddr, Ipv6Addr, SocketAddr, SocketAddrV6};

use rustix::net::AddressFamily;
use stoker::component::{ComponentType, Lift, Lower};

use crate::p2::bind::error_codes;

error_codes! {
    otherwise: Unknown,
    Unknown,
    AccessDenied = ACCESS | PERM,
    NotSupported = NOTSUP | NOPROTOOPT | PFNOSUPPORT | PROTONOSUPPORT | PROTOTYPE | SOCKTNOSUPPORT | AFNOSUPPORT,
    InvalidArgument = INVAL,
    OutOfMemory = NOMEM | NOBUFS,
    Timeout = TIMEDOUT,
    ConcurrencyConflict = ALREADY,
    NotInProgress,
    WouldBlock = AGAIN | INTR,
    InvalidState = ISCONN | NOTCONN | DESTADDRREQ,
    NewSocketLimit = MFILE | NFILE,
    AddressNotBindable = ADDRNOTAVAIL,
    AddressInUse = ADDRINUSE,
    RemoteUnreachable = HOSTUNREACH | HOSTDOWN | NETUNREACH | NETDOWN | NONET,
    ConnectionRefused = CONNREFUSED,
    ConnectionReset = CONNRESET,
    ConnectionAborted = CONNABORTED,
    DatagramTooLarge = MSGSIZE,
    NameUnresolvable,
    TemporaryResolverFailure,
    PermanentResolverFailure,
}

#[derive(Clone, Copy, PartialEq, Eq, ComponentType, Lift, Lower)]
#[component(enum)]
pub(super) enum Family {
    Ipv4,
    Ipv6,
}

impl From<Family> for AddressFamily {
    fn from(family: Family) -> Self {
        match family {
            Family::Ipv4 => Self::INET,
            Family::Ipv6 => Self::INET6,
        }
    }
}

impl Family {
    /// Checks an address for a socket of this family. An IPv4 address dressed as IPv6 could slip past the embedder's check.
    pub(super) fn local(self, address: IpSocketAddress) -> Result<SocketAddr, ErrorCode> {
        let address = SocketAddr::from(address);
        let is_valid = match address.ip() {
            IpAddr::V4(_) => self == Self::Ipv4,
            IpAddr::V6(ip) => self == Self::Ipv6 && (ip.to_ipv4().is_none() || ip.is_loopback() || ip.is_unspecified()),
        };
        if is_valid { Ok(address) } else { Err(ErrorCode::InvalidArgument) }
    }

    /// The same for a peer's. Linux would take the unspecified address for the loopback interface.
    pub(super) fn remote(self, address: IpSocketAddress) -> Result<SocketAddr, ErrorCode> {
        let address = self.local(address)?;
        if address.ip().is_unspecified() || address.port() == 0 { Err(ErrorCode::InvalidArgument) } else { Ok(address) }
    }
}

pub(super) fn unicast(address: SocketAddr) -> Result<SocketAddr, ErrorCode> {
    let is_broadcast = matches!(address.ip(), IpAddr::V4(ip) if ip.is_broadcast());
    if is_broadcast || address.ip().is_multicast() { Err(ErrorCode::InvalidArgument) } else { Ok(address) }
}

type Ipv4Address = (u8, u8, u8, u8);
type Ipv6Address = (u16, u16, u16, u16, u16, u16, u16, u16);

#[derive(ComponentType, Lower)]
#[component(variant)]
pub(super) enum IpAddress {
    Ipv4(Ipv4Address),
    Ipv6(Ipv6Address),
}

impl From<IpAddr> for IpAddress {
    fn from(ip: IpAddr) -> Self {
        match ip {
            IpAddr::V4(ip) => Self::Ipv4(ip.octets().into()),
            IpAddr::V6(ip) => Self::Ipv6(ip.segments().into()),
        }
    }
}

#[derive(Clone, Copy, ComponentType, Lift, Lower)]
#[component(record)]
pub(super) struct Ipv4SocketAddress {
    port: u16,
    address: Ipv4Address,
}

#[derive(Clone, Copy, ComponentType, Lift, Lower)]
#[component(record)]
pub(super) struct Ipv6SocketAddress {
    port: u16,
    flow_info: u32,
    address: Ipv6Address,
    scope_id: u32,
}

#[derive(Clone, Copy, ComponentType, Lift, Lower)]
#[component(variant)]
pub(super) enum IpSocketAddress {
    Ipv4(Ipv4SocketAddress),
    Ipv6(Ipv6SocketAddress),
}

impl From<IpSocketAddress> for SocketAddr {
    fn from(address: IpSocketAddress) -> Self {
        match address {
            IpSocketAddress::Ipv4(it) => (<[u8; 4]>::from(it.address), it.port).into(),
            IpSocketAddress::Ipv6(it) => {
                let ip = Ipv6Addr::from(<[u16; 8]>::from(it.address));
                SocketAddrV6::new(ip, it.port, it.flow_info, it.scope_id).into()
            }
        }
    }
}

impl From<SocketAddr> for IpSocketAddress {
    fn from(address: SocketAddr) -> Self {
        match address {
            SocketAddr::V4(it) => Self::Ipv4(Ipv4SocketAddress { port: it.port(), address: it.ip().octets().into() }),
            SocketAddr::V6(it) => Self::Ipv6(Ipv6SocketAddress {
                port: it.port(),
                flow_info: it.flowinfo(),
                address: it.ip().segments().into(),
                scope_id: it.scope_id(),
            }),
        }
    }
}
