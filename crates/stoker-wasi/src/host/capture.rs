//! Standard streams that are kept in memory or passed to the embedder. They need no descriptor, and are always ready.

use std::fmt;
use std::io::{self, Cursor, IoSlice, IoSliceMut, Read, Write};
use std::sync::{Arc, Mutex};

use super::error::{Errno, errno_of};
use crate::lock;

/// Collects what guests write to the streams that were [given it](crate::WasiCtxBuilder::capture_stdout). Clones share
/// one buffer, which any thread may read.
#[derive(Clone, Debug)]
pub struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    limit: usize,
}

impl Capture {
    /// An empty buffer that may hold `limit` bytes. Once it is full, a guest's write fails as it would on a full disk.
    pub fn new(limit: usize) -> Self {
        Self { bytes: Arc::default(), limit }
    }

    /// A copy of what it holds.
    pub fn contents(&self) -> Vec<u8> {
        lock(&self.bytes).clone()
    }

    /// Takes out what it holds, which makes room for more.
    pub fn take(&self) -> Vec<u8> {
        std::mem::take(&mut lock(&self.bytes))
    }

    fn write(&self, sources: &[IoSlice<'_>]) -> Result<usize, Errno> {
        let bytes = &mut *lock(&self.bytes);
        let before = bytes.len();
        let offered: usize = sources.iter().map(|source| source.len()).sum();
        let taken = offered.min(self.limit - before);
        if (taken == 0 && offered > 0) || bytes.try_reserve(taken).is_err() {
            return Err(Errno::NOSPC);
        }
        for source in sources {
            let room = before + taken - bytes.len();
            bytes.extend_from_slice(&source[..source.len().min(room)]);
        }
        Ok(taken)
    }
}

/// An embedder's destination for a stream.
#[derive(Clone)]
pub(crate) struct Writer(pub Arc<Mutex<dyn Write + Send>>);

impl Writer {
    fn write(&self, sources: &[IoSlice<'_>]) -> io::Result<usize> {
        let mut writer = lock(&self.0);
        sources.iter().try_for_each(|source| writer.write_all(source))?;
        writer.flush()?;
        Ok(sources.iter().map(|source| source.len()).sum())
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Writer")
    }
}

#[derive(Debug)]
pub(crate) enum Buffer {
    Input(Mutex<Cursor<Arc<[u8]>>>),
    Output(Capture),
    Writer(Writer),
}

/// A clone of an input has a position of its own.
impl Clone for Buffer {
    fn clone(&self) -> Self {
        match self {
            Self::Input(input) => Self::Input(Mutex::new(lock(input).clone())),
            Self::Output(capture) => Self::Output(capture.clone()),
            Self::Writer(writer) => Self::Writer(writer.clone()),
        }
    }
}

impl Buffer {
    pub(crate) fn input(bytes: Vec<u8>) -> Self {
        Self::Input(Mutex::new(Cursor::new(bytes.into())))
    }

    pub(crate) fn read(&self, targets: &mut [IoSliceMut<'_>]) -> Result<usize, Errno> {
        let Self::Input(input) = self else { return Err(Errno::BADF) };
        lock(input).read_vectored(targets).map_err(errno_of)
    }

    pub(crate) fn write(&self, sources: &[IoSlice<'_>]) -> Result<usize, Errno> {
        match self {
            Self::Input(_) => Err(Errno::BADF),
            Self::Output(capture) => capture.write(sources),
            Self::Writer(writer) => writer.write(sources).map_err(errno_of),
        }
    }
}
