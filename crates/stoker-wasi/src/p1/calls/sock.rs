//! The socket calls. Preview 1 cannot make a socket and a context grants none, so every open descriptor is `ENOTSOCK`.

use crate::WasiCtx;
use crate::p1::abi::Rights;
use crate::p1::error::{Errno, Result};

impl WasiCtx {
    pub(crate) fn sock_accept(&mut self, fd: u32, _flags: u32, _out: u32) -> Result {
        self.not_a_socket(fd)
    }

    pub(crate) fn sock_recv(
        &mut self,
        fd: u32,
        _iovs: u32,
        _count: u32,
        _flags: u32,
        _out: u32,
        _flags_out: u32,
    ) -> Result {
        self.not_a_socket(fd)
    }

    pub(crate) fn sock_send(&mut self, fd: u32, _iovs: u32, _count: u32, _flags: u32, _out: u32) -> Result {
        self.not_a_socket(fd)
    }

    pub(crate) fn sock_shutdown(&mut self, fd: u32, _how: u32) -> Result {
        self.not_a_socket(fd)
    }

    fn not_a_socket(&self, fd: u32) -> Result {
        self.fds.get(fd, Rights::empty())?;
        Err(Errno::NotSock.into())
    }
}
