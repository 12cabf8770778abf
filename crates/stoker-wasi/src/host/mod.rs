//! The services that a guest gets from its host: files, streams, clocks, randomness, the network and waiting.
//!
//! The path sandbox, read-only folders, cancellation and deterministic runs are here, so that every version of WASI shares them. Nothing
//! here knows a guest's memory, its descriptor numbers or one version's constants: the services speak Linux's terms.

pub(crate) mod capture;
pub(crate) mod clocks;
pub(crate) mod error;
pub(crate) mod file;
pub(crate) mod fs;
#[cfg(feature = "p2")]
pub(crate) mod network;
pub(crate) mod poll;
pub(crate) mod random;
#[cfg(feature = "p2")]
pub(crate) mod resolver;
mod stream;
pub(crate) mod virtual_clock;
pub(crate) mod wait;

use std::io::{IoSlice, IoSliceMut};

use self::clocks::Clocks;
use self::error::Result;
use self::file::OpenFile;
use self::fs::FileSystem;
use self::poll::{Interest, Ready};
use self::random::Random;
use self::stream::Transfer;
use self::virtual_clock::VirtualClock;
use self::wait::{Cancellation, Waiter};

/// The services of one guest, or of one of its threads.
#[derive(Debug)]
pub(crate) struct Host {
    pub clocks: Clocks,
    pub random: Random,
    pub files: FileSystem,
    pub observed_network: bool,
    waiter: Waiter,
    deterministic: bool,
}

impl Host {
    pub(crate) fn new(deterministic: bool, waiter: Waiter) -> Self {
        let clock = deterministic.then(VirtualClock::default);
        let files = FileSystem::new(clock.clone(), waiter.clone());
        let (clocks, random) = (Clocks::new(clock), Random::new(deterministic));
        Self { clocks, random, files, observed_network: false, waiter, deterministic }
    }

    pub(crate) fn is_deterministic(&self) -> bool {
        self.deterministic
    }

    pub(crate) fn waiter(&self) -> &Waiter {
        &self.waiter
    }

    pub(crate) fn cancellation(&self) -> Option<&Cancellation> {
        self.waiter.cancellation.as_ref()
    }

    pub(crate) fn set_cancellation(&mut self, cancellation: Option<Cancellation>) {
        self.waiter.cancellation = cancellation;
        self.files.waiter = self.waiter.clone();
    }

    /// Reads at the file's position.
    pub(crate) fn read(&self, file: &OpenFile, targets: &mut [IoSliceMut<'_>]) -> Result<usize> {
        Transfer::new(file, &self.waiter, self.deterministic).read(targets)
    }

    /// The same, but `EAGAIN` in place of a wait, whatever the file's flags. A deterministic guest still waits.
    #[cfg(feature = "p2")]
    pub(crate) fn try_read(&self, file: &OpenFile, targets: &mut [IoSliceMut<'_>]) -> Result<usize> {
        Transfer::new(file, &self.waiter, self.deterministic).nonblocking().read(targets)
    }

    /// Writes at the file's position.
    pub(crate) fn write(&mut self, file: &OpenFile, sources: &mut [IoSlice<'_>]) -> Result<usize> {
        self.files.before_write(file, None, sources)?;
        Transfer::new(file, &self.waiter, self.deterministic).write(sources)
    }

    /// Waits until at least one of `interests` is met, and lists those that are.
    pub(crate) fn poll(&mut self, interests: &[Interest]) -> Result<Vec<Ready>> {
        match self.deterministic {
            true => poll::in_virtual_time(interests, &mut self.clocks),
            false => poll::in_real_time(interests, &self.waiter),
        }
    }
}
