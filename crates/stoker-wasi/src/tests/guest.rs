//! A stand-in for a guest, with a scratch folder preopened as descriptor 3.

use std::cell::RefCell;
use std::fmt::Debug;
use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

pub(super) use crate::p1::abi::{Dirent, Event, FdFlags, Fdstat, Filestat, Filetype, OpenFlags, Rights, TimeFlags};
pub(super) use crate::p1::error::{Errno, Error, Result};
use crate::p1::memory::{Record, SharedBytes};
pub(super) use crate::{WasiCtx, WasiCtxBuilder};

pub(super) const ROOT: u32 = 3;
pub(super) const MEMORY_SIZE: u32 = 1 << 20;
/// Where the helpers have results written. Their arguments lie above [`HEAP`].
pub(super) const OUT: u32 = 0;
const HEAP: u32 = 64;

pub(super) const FOLLOW: u32 = 1;
pub(super) const READ: Rights = Rights::FD_READ;
pub(super) const WRITE: Rights = Rights::FD_WRITE;
pub(super) const EXISTING: OpenFlags = OpenFlags::empty();
pub(super) const REALTIME: u32 = 0;
pub(super) const MONOTONIC: u32 = 1;

/// Calls a function that takes the guest's memory.
macro_rules! call {
    ($guest:ident.$function:ident $(::<$record:ty>)? ($($arg:expr),*)) => {{
        let cell;
        let memory = if $guest.is_shared {
            cell = std::cell::RefCell::new(&mut $guest.memory[..]);
            crate::p1::memory::Memory::Shared(&cell)
        } else {
            crate::p1::memory::Memory::Private(&mut $guest.memory)
        };
        $guest.ctx.$function$(::<$record>)?(memory, $($arg),*)
    }};
}
pub(super) use call;

impl SharedBytes for RefCell<&mut [u8]> {
    fn size(&self) -> usize {
        self.borrow().len()
    }

    fn load(&self, offset: usize, bytes: &mut [u8]) {
        bytes.copy_from_slice(&self.borrow()[offset..][..bytes.len()]);
    }

    fn store(&self, offset: usize, bytes: &[u8]) {
        self.borrow_mut()[offset..][..bytes.len()].copy_from_slice(bytes);
    }
}

pub(crate) trait Decode: Record {
    fn decode(bytes: &[u8]) -> Self;
}

impl Decode for u32 {
    fn decode(bytes: &[u8]) -> Self {
        Self::from_le_bytes(crate::p1::abi::field(bytes, 0))
    }
}

impl Decode for u64 {
    fn decode(bytes: &[u8]) -> Self {
        Self::from_le_bytes(crate::p1::abi::field(bytes, 0))
    }
}

#[track_caller]
pub(super) fn fails<T: Debug>(result: Result<T>, errno: Errno) {
    assert_eq!(result.unwrap_err(), Error::Errno(errno));
}

/// A subscription, less its userdata, which is its index.
#[derive(Clone, Copy)]
pub(super) enum On {
    After(u32, u64),
    At(u32, u64),
    Readable(u32),
    Writable(u32),
}

pub(super) struct Guest {
    pub ctx: WasiCtx,
    pub memory: Vec<u8>,
    /// Whether the calls must treat the memory as a shared one.
    pub is_shared: bool,
    scratch: TempDir,
    top: u32,
}

impl Guest {
    pub fn new() -> Self {
        Self::with(&mut WasiCtx::builder())
    }

    pub fn deterministic() -> Self {
        Self::with(WasiCtx::builder().deterministic(true))
    }

    pub fn with(builder: &mut WasiCtxBuilder) -> Self {
        let scratch = TempDir::new().unwrap();
        let root = scratch.path().join("root");
        fs::create_dir(&root).unwrap();
        let ctx = builder.preopen(root, "/sandbox").unwrap().build();
        // Not zeros, so that a result that was never written does not look right.
        Self { ctx, memory: vec![0xaa; MEMORY_SIZE as usize], is_shared: false, scratch, top: HEAP }
    }

    /// The host's path for `path` in the preopened folder. Its `..` is scratch space too.
    pub fn host(&self, path: &str) -> PathBuf {
        self.scratch.path().join("root").join(path)
    }

    pub fn create(&self, path: &str, contents: &str) {
        fs::create_dir_all(self.host(path).parent().unwrap()).unwrap();
        fs::write(self.host(path), contents).unwrap();
    }

    pub fn contents(&self, path: &str) -> String {
        fs::read_to_string(self.host(path)).unwrap()
    }

    /// Room that stays untouched until the heap wraps around.
    pub fn reserve(&mut self, len: u32) -> u32 {
        let address = if self.top + len > self.memory.len() as u32 { HEAP } else { self.top };
        self.top = (address + len).next_multiple_of(8);
        address
    }

    pub fn put(&mut self, bytes: impl AsRef<[u8]>) -> (u32, u32) {
        let bytes = bytes.as_ref();
        let address = self.reserve(bytes.len() as u32);
        self.memory[address as usize..][..bytes.len()].copy_from_slice(bytes);
        (address, bytes.len() as u32)
    }

    pub fn bytes(&self, address: u32, len: u32) -> &[u8] {
        &self.memory[address as usize..][..len as usize]
    }

    pub fn get<T: Decode>(&self, address: u32) -> T {
        T::decode(self.bytes(address, T::SIZE as u32))
    }

    pub fn iovecs(&mut self, buffers: &[(u32, u32)]) -> u32 {
        let words = buffers.iter().flat_map(|&(address, len)| [address, len]);
        self.put(words.flat_map(u32::to_le_bytes).collect::<Vec<_>>()).0
    }

    pub fn open(&mut self, path: impl AsRef<[u8]>, how: OpenFlags, rights: Rights) -> Result<u32> {
        self.open_at(ROOT, FOLLOW, path, how, rights, FdFlags::empty())
    }

    pub fn open_at(
        &mut self,
        dir: u32,
        lookup: u32,
        path: impl AsRef<[u8]>,
        how: OpenFlags,
        rights: Rights,
        flags: FdFlags,
    ) -> Result<u32> {
        let (path, len) = self.put(path);
        call!(self.path_open(dir, lookup, path, len, how.bits().into(), rights.bits(), 0, flags.bits().into(), OUT))?;
        Ok(self.get(OUT))
    }

    pub fn read(&mut self, fd: u32, len: u32) -> Result<Vec<u8>> {
        let buffer = self.reserve(len);
        let iovs = self.iovecs(&[(buffer, len)]);
        call!(self.fd_read(fd, iovs, 1, OUT))?;
        Ok(self.bytes(buffer, self.get(OUT)).to_vec())
    }

    pub fn write(&mut self, fd: u32, bytes: impl AsRef<[u8]>) -> Result<u32> {
        let buffer = self.put(bytes);
        let iovs = self.iovecs(&[buffer]);
        call!(self.fd_write(fd, iovs, 1, OUT)).map(|()| self.get(OUT))
    }

    pub fn seek(&mut self, fd: u32, offset: i64, whence: u32) -> Result<u64> {
        call!(self.fd_seek(fd, offset, whence, OUT)).map(|()| self.get(OUT))
    }

    pub fn set_flags(&mut self, fd: u32, flags: FdFlags) -> Result {
        self.ctx.fd_fdstat_set_flags(fd, flags.bits().into())
    }

    pub fn fdstat(&mut self, fd: u32) -> Result<Fdstat> {
        call!(self.fd_fdstat_get(fd, OUT)).map(|()| self.get(OUT))
    }

    pub fn fstat(&mut self, fd: u32) -> Result<Filestat> {
        call!(self.fd_filestat_get::<Filestat>(fd, OUT)).map(|()| self.get(OUT))
    }

    pub fn stat(&mut self, lookup: u32, path: &str) -> Result<Filestat> {
        let (path, len) = self.put(path);
        call!(self.path_filestat_get::<Filestat>(ROOT, lookup, path, len, OUT)).map(|()| self.get(OUT))
    }

    pub fn set_modified(&mut self, lookup: u32, path: &str, time: u64) -> Result {
        let (path, len) = self.put(path);
        call!(self.path_filestat_set_times(ROOT, lookup, path, len, 0, time, TimeFlags::MTIM.bits().into()))
    }

    pub fn mkdir(&mut self, path: &str) -> Result {
        let (path, len) = self.put(path);
        call!(self.path_create_directory(ROOT, path, len))
    }

    pub fn rmdir(&mut self, path: &str) -> Result {
        let (path, len) = self.put(path);
        call!(self.path_remove_directory(ROOT, path, len))
    }

    pub fn unlink(&mut self, path: &str) -> Result {
        let (path, len) = self.put(path);
        call!(self.path_unlink_file(ROOT, path, len))
    }

    pub fn rename(&mut self, old: &str, new: &str) -> Result {
        let (old, new) = (self.put(old), self.put(new));
        call!(self.path_rename(ROOT, old.0, old.1, ROOT, new.0, new.1))
    }

    pub fn link(&mut self, lookup: u32, old: &str, new: &str) -> Result {
        let (old, new) = (self.put(old), self.put(new));
        call!(self.path_link(ROOT, lookup, old.0, old.1, ROOT, new.0, new.1))
    }

    pub fn symlink(&mut self, target: &str, path: &str) -> Result {
        let (target, path) = (self.put(target), self.put(path));
        call!(self.path_symlink(target.0, target.1, ROOT, path.0, path.1))
    }

    pub fn readlink(&mut self, path: &str, len: u32) -> Result<Vec<u8>> {
        let (path, buffer) = (self.put(path), self.reserve(len));
        call!(self.path_readlink(ROOT, path.0, path.1, buffer, len, OUT))?;
        Ok(self.bytes(buffer, self.get(OUT)).to_vec())
    }

    /// The whole entries that one call gives, and whether it filled the buffer.
    pub fn readdir(&mut self, fd: u32, len: u32, cookie: u64) -> Result<(Vec<(String, Dirent)>, bool)> {
        let buffer = self.reserve(len);
        call!(self.fd_readdir(fd, buffer, len, cookie, OUT))?;
        let mut rest = self.bytes(buffer, self.get(OUT));
        let (mut entries, full) = (Vec::new(), rest.len() == len as usize);
        while let Some((header, tail)) = rest.split_at_checked(Dirent::SIZE)
            && let dirent = Dirent::decode(header)
            && let Some((name, tail)) = tail.split_at_checked(dirent.name_len as usize)
        {
            entries.push((String::from_utf8_lossy(name).into(), dirent));
            rest = tail;
        }
        Ok((entries, full))
    }

    /// Every entry, read through a buffer of `len` bytes.
    pub fn list(&mut self, fd: u32, len: u32) -> Vec<(String, Dirent)> {
        let mut all: Vec<(String, Dirent)> = Vec::new();
        loop {
            let (entries, full) = self.readdir(fd, len, all.last().map_or(0, |(_, last)| last.next)).unwrap();
            all.extend(entries);
            if !full {
                return all;
            }
        }
    }

    pub fn time(&mut self, clock: u32) -> u64 {
        call!(self.clock_time_get(clock, 0, OUT)).unwrap();
        self.get(OUT)
    }

    pub fn random(&mut self, len: u32) -> Vec<u8> {
        let buffer = self.reserve(len);
        call!(self.random_get(buffer, len)).unwrap();
        self.bytes(buffer, len).to_vec()
    }

    /// Has the events written over the subscriptions, which WASI does not forbid.
    pub fn poll(&mut self, subscriptions: &[On]) -> Result<Vec<Event>> {
        let words = (0..).zip(subscriptions).flat_map(|(index, on)| match *on {
            On::After(clock, nanos) => [index, 0, clock.into(), nanos, 0, 0],
            On::At(clock, nanos) => [index, 0, clock.into(), nanos, 0, 1],
            On::Readable(fd) => [index, 1, fd.into(), 0, 0, 0],
            On::Writable(fd) => [index, 2, fd.into(), 0, 0, 0],
        });
        let (array, _) = self.put(words.flat_map(u64::to_le_bytes).collect::<Vec<_>>());
        call!(self.poll_oneoff(array, array, subscriptions.len() as u32, OUT))?;
        Ok((0..self.get::<u32>(OUT)).map(|i| self.get(array + 32 * i)).collect())
    }

    /// The indices of the subscriptions that are met.
    pub fn fired(&mut self, subscriptions: &[On]) -> Vec<u64> {
        self.poll(subscriptions).unwrap().iter().map(|event| event.userdata).collect()
    }
}
