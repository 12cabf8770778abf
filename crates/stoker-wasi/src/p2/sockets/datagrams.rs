//! The two streams of a UDP socket.

use std::mem::{self, MaybeUninit};
use std::net::SocketAddr;

use rustix::net::{RecvFlags, SendFlags, recvfrom, sendto};
use stoker::Error;
use stoker::component::{ComponentType, Lift, Lower, Resource};

use super::types::{ErrorCode, IpSocketAddress};
use super::{Result, Socket};
use crate::host::error::Errno;
use crate::host::network::Network;
use crate::p2::bind::{Failure, Interface};
use crate::p2::{Pollable, Wait, subscribe};
use crate::{SocketAddrUse, WasiCtx};

/// The most datagrams that one call moves.
const MAX_BATCH: u64 = 16;
/// No datagram is longer.
const MAX_SIZE: usize = u16::MAX as usize;

#[derive(ComponentType, Lower)]
#[component(record)]
struct IncomingDatagram {
    data: Vec<u8>,
    remote_address: IpSocketAddress,
}

#[derive(ComponentType, Lift)]
#[component(record)]
struct OutgoingDatagram {
    data: Vec<u8>,
    remote_address: Option<IpSocketAddress>,
}

pub(super) struct Incoming {
    socket: Socket,
    remote: Option<SocketAddr>,
    /// An error that came after some datagrams. The kernel reports it only once, so it is kept for the next call.
    error: Option<Errno>,
}

pub(super) struct Outgoing {
    socket: Socket,
    remote: Option<SocketAddr>,
    /// What `check-send` has allowed for the next `send`.
    permit: u64,
    /// Whether the kernel had no room for the last datagram.
    is_full: bool,
}

pub(super) fn streams(socket: &Socket, remote: Option<SocketAddr>) -> (Incoming, Outgoing) {
    let incoming = Incoming { socket: socket.clone(), remote, error: None };
    (incoming, Outgoing { socket: socket.clone(), remote, permit: 0, is_full: false })
}

impl Pollable for Incoming {
    fn ready(&mut self, wait: &mut Wait) -> bool {
        self.error.is_some() || wait.readable(&self.socket.fd)
    }
}

impl Pollable for Outgoing {
    fn ready(&mut self, wait: &mut Wait) -> bool {
        !self.is_full || wait.writable(&self.socket.fd)
    }
}

pub(super) fn define<T: 'static>(it: &mut Interface<'_, T>) {
    it.resource::<Incoming>("incoming-datagram-stream");
    it.fallible("[method]incoming-datagram-stream.receive", receive);
    it.func("[method]incoming-datagram-stream.subscribe", |ctx, (this,): (Resource<Incoming>,)| {
        subscribe(ctx.table(), &this)
    });
    it.resource::<Outgoing>("outgoing-datagram-stream");
    it.fallible("[method]outgoing-datagram-stream.check-send", check_send);
    it.fallible("[method]outgoing-datagram-stream.send", send);
    it.func("[method]outgoing-datagram-stream.subscribe", |ctx, (this,): (Resource<Outgoing>,)| {
        subscribe(ctx.table(), &this)
    });
}

/// A flood of refused datagrams cannot keep the call from returning, since they count towards the batch.
fn receive(ctx: &mut WasiCtx, (this, max): (Resource<Incoming>, u64)) -> Result<Vec<IncomingDatagram>> {
    let (table, network) = ctx.p2.table_and_network();
    let stream = table.get_mut(&this)?;
    let mut buffer: Box<[MaybeUninit<u8>]> = Box::new_uninit_slice(MAX_SIZE);
    let mut datagrams = Vec::new();
    for _ in 0..MAX_BATCH {
        if stream.error.is_some() || datagrams.len() as u64 == max {
            break;
        }
        match recvfrom(&stream.socket.fd, &mut *buffer, RecvFlags::empty()) {
            Ok(((data, _), _, source)) => {
                let source = SocketAddr::try_from(source.ok_or(ErrorCode::Unknown)?)?;
                // The queue may still hold what others sent before the socket was connected.
                let is_expected = stream.remote.is_none_or(|it| (it.ip(), it.port()) == (source.ip(), source.port()));
                if is_expected && network.permit(source, SocketAddrUse::UdpReceive).is_ok() {
                    datagrams.push(IncomingDatagram { data: data.to_vec(), remote_address: source.into() });
                }
            }
            Err(Errno::AGAIN) => break,
            Err(errno) => stream.error = Some(errno),
        }
    }
    match stream.error.take_if(|_| datagrams.is_empty() && max > 0) {
        Some(errno) => Err(errno.into()),
        None => Ok(datagrams),
    }
}

fn check_send(ctx: &mut WasiCtx, (this,): (Resource<Outgoing>,)) -> Result<u64> {
    let stream = ctx.table().get_mut(&this)?;
    stream.is_full = stream.is_full && !stream.socket.is_writable()?;
    stream.permit = if stream.is_full { 0 } else { MAX_BATCH };
    Ok(stream.permit)
}

fn send(ctx: &mut WasiCtx, (this, datagrams): (Resource<Outgoing>, Vec<OutgoingDatagram>)) -> Result<u64> {
    let (table, network) = ctx.p2.table_and_network();
    let stream = table.get_mut(&this)?;
    let (count, permit) = (datagrams.len() as u64, mem::take(&mut stream.permit));
    if count > permit {
        let message = format!("send: {count} datagrams are more than the {permit} that check-send has permitted");
        return Err(Failure::Trap(Error::host(message)));
    }
    for (sent, datagram) in (0..).zip(&datagrams) {
        match stream.send(network, datagram) {
            Ok(()) => {}
            Err(ErrorCode::WouldBlock) => {
                stream.is_full = true;
                return Ok(sent);
            }
            Err(code) if sent == 0 => return Err(code.into()),
            Err(_) => return Ok(sent),
        }
    }
    Ok(count)
}

impl Outgoing {
    fn send(&self, network: &Network, datagram: &OutgoingDatagram) -> std::result::Result<(), ErrorCode> {
        let named = datagram.remote_address.map(|address| self.socket.family.remote(address)).transpose()?;
        let target = match (named, self.remote) {
            (Some(target), None) | (None, Some(target)) => target,
            (Some(named), Some(remote)) if named == remote => remote,
            _ => return Err(ErrorCode::InvalidArgument),
        };
        network.permit(target, SocketAddrUse::UdpSend)?;
        sendto(&self.socket.fd, &datagram.data, SendFlags::empty(), &target)?;
        Ok(())
    }
}
