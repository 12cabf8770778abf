//! Choosing what a guest may reach.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::{io, mem};

use rustix::fs::{Mode, OFlags};
use rustix::stdio;

use crate::ctx::WasiCtx;
use crate::host::Host;
use crate::host::capture::{Buffer, Capture, Writer};
use crate::host::file::{Handle, OpenFile};
use crate::host::wait::{Cancellation, Direction, Hook, Waiter};
use crate::p1::descriptor::Descriptor;
use crate::p1::table::Table;

/// Builds a [`WasiCtx`]. Only a [preopened](Self::preopen) folder costs a system call.
///
/// Strings reach the guest as the bytes they are, UTF-8 or not. A component can take only UTF-8.
///
/// Clones share the open folders and streams, so a server can make a context for each request with no system call.
#[derive(Clone, Debug, Default)]
pub struct WasiCtxBuilder {
    args: Vec<Vec<u8>>,
    environment: Vec<Vec<u8>>,
    stdin: Option<Handle>,
    stdout: Option<Handle>,
    stderr: Option<Handle>,
    preopens: Vec<Preopen>,
    deterministic: bool,
    waiter: Waiter,
    #[cfg(feature = "p2")]
    pub(crate) p2: crate::p2::Options,
}

#[derive(Clone, Debug)]
struct Preopen {
    dir: Arc<File>,
    guest_name: Arc<[u8]>,
    read_only: bool,
}

impl WasiCtxBuilder {
    /// Adds an argument. Programs take the first for their own name.
    pub fn arg(&mut self, arg: impl AsRef<OsStr>) -> &mut Self {
        self.args([arg])
    }

    /// Adds several arguments.
    pub fn args(&mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> &mut Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().as_bytes().to_vec()));
        self
    }

    /// Sets an environment variable, replacing any earlier value.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        let mut variable = [name.as_ref().as_bytes(), b"="].concat();
        self.environment.retain(|earlier| !earlier.starts_with(&variable));
        variable.extend_from_slice(value.as_ref().as_bytes());
        self.environment.push(variable);
        self
    }

    /// Lets the guest read and change everything beneath the folder `host_path`, which it knows as `guest_name`.
    /// Folders get descriptors from 3 up, in the order of these calls.
    ///
    /// # Errors
    ///
    /// If `host_path` is not a folder that this process can read.
    pub fn preopen(&mut self, host_path: impl AsRef<Path>, guest_name: impl AsRef<OsStr>) -> io::Result<&mut Self> {
        self.add_preopen(host_path.as_ref(), guest_name.as_ref(), false)
    }

    /// The same, but the guest can only read. A call that would change anything through this folder, or link or move
    /// anything out of it, fails with `EPERM`, which in WASI 0.2 is `not-permitted`.
    ///
    /// # Errors
    ///
    /// If `host_path` is not a folder that this process can read.
    pub fn preopen_read_only(
        &mut self,
        host_path: impl AsRef<Path>,
        guest_name: impl AsRef<OsStr>,
    ) -> io::Result<&mut Self> {
        self.add_preopen(host_path.as_ref(), guest_name.as_ref(), true)
    }

    fn add_preopen(&mut self, host_path: &Path, guest_name: &OsStr, read_only: bool) -> io::Result<&mut Self> {
        let dir = rustix::fs::open(host_path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        self.preopens.push(Preopen { dir: Arc::new(dir.into()), guest_name: guest_name.as_bytes().into(), read_only });
        Ok(self)
    }

    /// Gives the guest this file, pipe or socket as its standard input.
    pub fn stdin(&mut self, source: impl Into<OwnedFd>) -> &mut Self {
        self.stdin = Some(Handle::Given(Arc::new(source.into())));
        self
    }

    /// Gives the guest this file, pipe or socket as its standard output.
    pub fn stdout(&mut self, sink: impl Into<OwnedFd>) -> &mut Self {
        self.stdout = Some(Handle::Given(Arc::new(sink.into())));
        self
    }

    /// Gives the guest this file, pipe or socket as its standard error.
    pub fn stderr(&mut self, sink: impl Into<OwnedFd>) -> &mut Self {
        self.stderr = Some(Handle::Given(Arc::new(sink.into())));
        self
    }

    /// Gives the guest these bytes as its standard input.
    pub fn stdin_bytes(&mut self, bytes: impl Into<Vec<u8>>) -> &mut Self {
        self.stdin = Some(Handle::Memory(Buffer::input(bytes.into())));
        self
    }

    /// Keeps the guest's standard output in memory.
    pub fn capture_stdout(&mut self, capture: &Capture) -> &mut Self {
        self.stdout = Some(Handle::Memory(Buffer::Output(capture.clone())));
        self
    }

    /// Keeps the guest's standard error in memory. It may share a capture with the standard output.
    pub fn capture_stderr(&mut self, capture: &Capture) -> &mut Self {
        self.stderr = Some(Handle::Memory(Buffer::Output(capture.clone())));
        self
    }

    /// Passes each write to the guest's standard output on to `writer`, and flushes that. A cancellation cannot end its waits.
    pub fn stdout_writer(&mut self, writer: impl io::Write + Send + 'static) -> &mut Self {
        self.stdout = Some(Handle::Memory(Buffer::Writer(Writer(Arc::new(Mutex::new(writer))))));
        self
    }

    /// The same for standard error.
    pub fn stderr_writer(&mut self, writer: impl io::Write + Send + 'static) -> &mut Self {
        self.stderr = Some(Handle::Memory(Buffer::Writer(Writer(Arc::new(Mutex::new(writer))))));
        self
    }

    /// Makes the same input give the same run: a virtual clock, seeded randomness, sorted directories, file
    /// metadata that follows from the contents, reads that do not depend on a pipe's timing, and no network.
    ///
    /// If the engine is [deterministic](stoker::Config::deterministic) too, each instruction takes 1 ns of that clock.
    ///
    /// The random numbers are then the same for everyone, so they keep no secret.
    pub fn deterministic(&mut self, enable: bool) -> &mut Self {
        self.deterministic = enable;
        self
    }

    /// Lets `cancellation` end the guest's waits. This costs a `poll` before each read of a pipe or terminal.
    pub fn cancellation(&mut self, cancellation: &Cancellation) -> &mut Self {
        self.waiter.cancellation = Some(cancellation.clone());
        self
    }

    /// Has the guest's thread call `hook` before each wait that a cancellation could end, so that it can hand over other work.
    pub fn before_wait(&mut self, hook: impl Fn() + Send + Sync + 'static) -> &mut Self {
        self.waiter.before_wait = Some(Hook(Arc::new(hook)));
        self
    }

    /// Makes the context, and leaves this builder as new.
    pub fn build(&mut self) -> WasiCtx {
        let chosen = mem::take(self);
        let mut host = Host::new(chosen.deterministic, chosen.waiter);
        let streams =
            [(chosen.stdin, stdio::stdin()), (chosen.stdout, stdio::stdout()), (chosen.stderr, stdio::stderr())];
        let streams = streams.map(|(given, ours)| Arc::new(OpenFile::new(given.unwrap_or(Handle::Inherited(ours)))));
        let open = |it: Preopen| (Arc::new(host.files.preopen(it.dir, it.read_only)), it.guest_name);
        let folders: Vec<_> = chosen.preopens.into_iter().map(open).collect();
        #[cfg(feature = "p2")]
        let p2 = crate::p2::State::new(chosen.p2, chosen.deterministic, &streams, &folders);

        let mut fds = Table::default();
        for (stream, direction) in streams.into_iter().zip([Direction::Read, Direction::Write, Direction::Write]) {
            fds.insert(Descriptor::stdio(stream, direction));
        }
        for (dir, name) in folders {
            fds.insert(Descriptor::preopen(dir, name));
        }
        WasiCtx {
            host,
            args: chosen.args.into(),
            environment: chosen.environment.into(),
            fds,
            #[cfg(feature = "p2")]
            p2,
        }
    }
}
