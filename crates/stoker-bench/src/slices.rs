//! Timing processes that take turns at the whole machine, a few milliseconds each.
//!
//! The speed of a shared machine changes from second to second, so runs that follow one another do not compare well. Runs
//! that are interleaved this finely are slowed alike, and each still has every processor while it runs.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::{CommandExt, parent_id};
use std::path::PathBuf;
use std::process::{self, Command};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::Context;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

/// Long beside the time to refill the processor's caches, and beside the tick of Stoker's sampler.
const SLICE: Duration = Duration::from_millis(25);
const POLL: Duration = Duration::from_micros(100);

#[derive(clap::Args)]
pub struct Args {
    socket: PathBuf,
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

/// Reports to the socket, waits for a first turn, and becomes the command.
pub fn gate(args: &Args) -> anyhow::Result<()> {
    let mut socket = UnixStream::connect(&args.socket)?;
    socket.write_all([process::id(), parent_id()].map(u32::to_ne_bytes).as_flattened())?;
    socket.read_exact(&mut [0])?;
    Err(Command::new(&args.command[0]).args(&args.command[1..]).exec()).context(args.command[0].display().to_string())
}

/// A process that has come to the [`gate`].
pub struct Runner {
    gate: Option<UnixStream>,
    id: u32,
    process: OwnedFd,
    /// It is kept stopped, so that its checking of a result takes no time from those that still run.
    parent: OwnedFd,
    pub time: Duration,
}

impl Runner {
    /// Waits for one at a socket, for as long as one may come.
    pub fn accept(listener: &UnixListener, may_come: impl Fn() -> bool) -> anyhow::Result<Option<Self>> {
        listener.set_nonblocking(true)?;
        let mut gate = loop {
            match listener.accept() {
                Err(error) if error.kind() == ErrorKind::WouldBlock && may_come() => thread::sleep(10 * POLL),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                accepted => break accepted?.0,
            }
        };
        let mut next = || {
            let mut bytes = [0; 4];
            gate.read_exact(&mut bytes)?;
            let pid = Pid::from_raw(i32::from_ne_bytes(bytes)).context("a process has no id")?;
            anyhow::Ok((u32::from_ne_bytes(bytes), pidfd_open(pid, PidfdFlags::empty())?))
        };
        let ((id, process), (_, parent)) = (next()?, next()?);
        pidfd_send_signal(&parent, Signal::STOP)?;
        Ok(Some(Self { gate: Some(gate), id, process, parent, time: Duration::ZERO }))
    }

    /// Lets it run for one slice, and says whether it has ended.
    fn take_turn(&mut self) -> anyhow::Result<bool> {
        let start = Instant::now();
        match self.gate.take() {
            Some(mut gate) => gate.write_all(&[0])?,
            None => pidfd_send_signal(&self.process, Signal::CONT)?,
        }
        let mut has_ended = self.ends_within(SLICE)?;
        if !has_ended {
            pidfd_send_signal(&self.process, Signal::STOP)?;
        }
        // One that has begun to exit cannot be stopped, and the rest of its exit counts.
        while !has_ended && !self.is_stopped()? {
            has_ended = self.ends_within(POLL)?;
        }
        self.time += start.elapsed();
        Ok(has_ended)
    }

    fn ends_within(&self, time: Duration) -> anyhow::Result<bool> {
        Ok(poll(&mut [PollFd::new(&self.process, PollFlags::IN)], Some(&time.try_into()?))? > 0)
    }

    fn is_stopped(&self) -> anyhow::Result<bool> {
        Ok(fs::read_to_string(format!("/proc/{}/status", self.id))?.contains("\nState:\tT"))
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        for process in [&self.process, &self.parent] {
            // One that has gone needs no waking.
            let _ = pidfd_send_signal(process, Signal::CONT);
        }
    }
}

/// Gives turns until all have ended.
pub fn run<'a>(runners: impl IntoIterator<Item = &'a mut Runner>) -> anyhow::Result<()> {
    let mut queue: VecDeque<_> = runners.into_iter().collect();
    while let Some(runner) = queue.pop_front() {
        if !runner.take_turn()? {
            queue.push_back(runner);
        }
    }
    Ok(())
}
