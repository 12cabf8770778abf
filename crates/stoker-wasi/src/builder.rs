//! Choosing what a guest may reach.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{io, mem};

use rustix::fs::{Mode, OFlags};
use rustix::stdio;

use crate::ctx::WasiCtx;
use crate::host::Host;
use crate::host::capture::{Buffer, Capture};
use crate::host::file::Handle;
use crate::host::wait::{Cancellation, Direction};
use crate::p1::Preview1;
use crate::p1::descriptor::Descriptor;
use crate::p1::table::Table;

/// Builds a [`WasiCtx`]. Only a [preopened](Self::preopen) folder costs a system call.
///
/// Strings reach the guest as the bytes they are, UTF-8 or not.
#[derive(Debug, Default)]
pub struct WasiCtxBuilder {
    args: Vec<Vec<u8>>,
    environment: Vec<Vec<u8>>,
    stdin: Option<Handle>,
    stdout: Option<Handle>,
    stderr: Option<Handle>,
    preopens: Vec<Preopen>,
    deterministic: bool,
    cancellation: Option<Cancellation>,
}

#[derive(Debug)]
struct Preopen {
    dir: File,
    guest_name: Vec<u8>,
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
    /// anything out of it, fails with `EPERM`.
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
        self.preopens.push(Preopen { dir: dir.into(), guest_name: guest_name.as_bytes().to_vec(), read_only });
        Ok(self)
    }

    /// Gives the guest this file, pipe or socket as its standard input.
    pub fn stdin(&mut self, source: impl Into<OwnedFd>) -> &mut Self {
        self.stdin = Some(Handle::Given(source.into()));
        self
    }

    /// Gives the guest this file, pipe or socket as its standard output.
    pub fn stdout(&mut self, sink: impl Into<OwnedFd>) -> &mut Self {
        self.stdout = Some(Handle::Given(sink.into()));
        self
    }

    /// Gives the guest this file, pipe or socket as its standard error.
    pub fn stderr(&mut self, sink: impl Into<OwnedFd>) -> &mut Self {
        self.stderr = Some(Handle::Given(sink.into()));
        self
    }

    /// Gives the guest these bytes as its standard input.
    pub fn stdin_bytes(&mut self, bytes: impl Into<Vec<u8>>) -> &mut Self {
        self.stdin = Some(Handle::Memory(Buffer::Input(io::Cursor::new(bytes.into()).into())));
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

    /// Makes the same input give the same run: a virtual clock, seeded randomness, sorted directories, file
    /// metadata that follows from the contents, and reads that do not depend on a pipe's timing.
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
        self.cancellation = Some(cancellation.clone());
        self
    }

    /// Makes the context, and leaves this builder as new.
    pub fn build(&mut self) -> WasiCtx {
        let Self { args, environment, stdin, stdout, stderr, preopens, deterministic, cancellation } = mem::take(self);
        let streams = [
            (stdin, stdio::stdin(), Direction::Read),
            (stdout, stdio::stdout(), Direction::Write),
            (stderr, stdio::stderr(), Direction::Write),
        ];
        let mut table = Table::default();
        for (given, inherited, direction) in streams {
            table.insert(Descriptor::stdio(given.unwrap_or(Handle::Inherited(inherited)), direction));
        }
        let mut host = Host::new(deterministic, cancellation);
        for Preopen { dir, guest_name, read_only } in preopens {
            table.insert(Descriptor::preopen(host.files.preopen(dir), &guest_name, read_only));
        }
        WasiCtx(Preview1 { host, args: args.into(), environment: environment.into(), table })
    }
}
