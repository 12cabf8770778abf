//! The two streams of a TCP connection.
//!
//! A write must take all that was permitted, and must not block. Bytes held back here would go nowhere while the guest computes,
//! and would be lost at its exit. So the permit is what the kernel is sure to take: Linux calls a socket writable when a third of
//! its send buffer is free, and the guest may then use a quarter.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustix::buffer::spare_capacity;
use rustix::net::{RecvFlags, SendFlags, Shutdown, recv, send, shutdown, sockopt};
use stoker::component::{ComponentType, Lift};

use super::Socket;
use crate::host::error::Errno;
use crate::host::wait::{Direction, Waiter};
use crate::p2::bind::fatal;
use crate::p2::{
    DynInputStream, DynOutputStream, InputStream, IoError, OutputStream, Pollable, StreamError, StreamResult, Wait,
};

/// What the kernel may charge to the send buffer for a write, beyond its bytes.
const WRITE_OVERHEAD: usize = 1024;

#[derive(Clone, Copy, ComponentType, Lift)]
#[component(enum)]
pub(super) enum ShutdownType {
    Receive,
    Send,
    Both,
}

/// Tells a connection's errors from a file's.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub(super) struct ConnectionError(pub Errno);

fn failure(errno: Errno) -> StreamError {
    StreamError::LastOperationFailed(IoError::new(ConnectionError(errno)))
}

pub(super) struct Connection {
    socket: Socket,
    /// Linux goes on receiving after a shutdown, and WASI does not.
    has_stopped_receiving: AtomicBool,
    has_stopped_sending: AtomicBool,
}

impl Connection {
    pub fn new(socket: Socket) -> Arc<Self> {
        Arc::new(Self { socket, has_stopped_receiving: false.into(), has_stopped_sending: false.into() })
    }

    pub fn streams(self: &Arc<Self>, waiter: &Waiter) -> (DynInputStream, DynOutputStream) {
        let sender = Sender { connection: self.clone(), room: 0, waiter: waiter.clone() };
        (DynInputStream::new(Receiver(self.clone())), DynOutputStream::new(sender))
    }

    /// The socket then polls as ready in that direction, so a guest that waits will find its stream closed.
    pub fn shut_down(&self, how: ShutdownType) {
        let how = match how {
            ShutdownType::Receive => Shutdown::Read,
            ShutdownType::Send => Shutdown::Write,
            ShutdownType::Both => Shutdown::Both,
        };
        self.has_stopped_receiving.fetch_or(how != Shutdown::Write, Relaxed);
        self.has_stopped_sending.fetch_or(how != Shutdown::Read, Relaxed);
        // This fails only if the connection has ended already.
        let _ = shutdown(&self.socket.fd, how);
    }
}

struct Receiver(Arc<Connection>);

impl InputStream for Receiver {
    fn read(&mut self, max: usize) -> StreamResult<Vec<u8>> {
        if self.0.has_stopped_receiving.load(Relaxed) {
            return Err(StreamError::Closed);
        }
        let mut bytes = Vec::with_capacity(max);
        if max == 0 {
            return Ok(bytes);
        }
        match recv(&self.0.socket.fd, spare_capacity(&mut bytes), RecvFlags::empty()) {
            Ok((0, _)) => Err(StreamError::Closed),
            Ok(_) | Err(Errno::AGAIN) => Ok(bytes),
            Err(errno) => Err(failure(errno)),
        }
    }
}

impl Pollable for Receiver {
    fn ready(&mut self, wait: &mut Wait) -> bool {
        wait.readable(&self.0.socket.fd)
    }
}

struct Sender {
    connection: Arc<Connection>,
    /// How much the kernel is known to have room for.
    room: usize,
    waiter: Waiter,
}

impl Sender {
    fn open_socket(&self) -> StreamResult<&Socket> {
        let has_stopped = self.connection.has_stopped_sending.load(Relaxed);
        if has_stopped { Err(StreamError::Closed) } else { Ok(&self.connection.socket) }
    }
}

impl OutputStream for Sender {
    fn check_write(&mut self) -> StreamResult<usize> {
        let socket = self.open_socket()?;
        if self.room == 0 && socket.is_writable().map_err(failure)? {
            self.room = sockopt::socket_send_buffer_size(&socket.fd).map_err(failure)? / 4;
        }
        Ok(self.room)
    }

    fn write(&mut self, mut bytes: &[u8]) -> StreamResult<()> {
        self.room = self.room.saturating_sub(bytes.len() + WRITE_OVERHEAD);
        let fd = &self.open_socket()?.fd;
        while !bytes.is_empty() {
            match send(fd, bytes, SendFlags::NOSIGNAL) {
                Ok(count) => bytes = &bytes[count..],
                // The kernel is short of memory, or the buffer has shrunk. To wait is better than to lose the bytes.
                Err(Errno::AGAIN) => {
                    _ = self.waiter.wait_for(fd.as_fd(), Direction::Write, Duration::MAX).map_err(fatal)?
                }
                Err(Errno::PIPE) => return Err(StreamError::Closed),
                Err(errno) => return Err(failure(errno)),
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        self.open_socket().map(drop)
    }
}

impl Pollable for Sender {
    fn ready(&mut self, wait: &mut Wait) -> bool {
        self.room > 0 || wait.writable(&self.connection.socket.fd)
    }
}
