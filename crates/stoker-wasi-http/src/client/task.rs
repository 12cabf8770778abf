//! Where outgoing requests run.

use std::sync::Mutex;
use std::{future, io, thread};

use tokio::runtime::{Builder, Handle};
use tokio::task::JoinHandle;

use crate::lock;

/// A task that is stopped when this is dropped.
pub(super) struct Task<T>(pub JoinHandle<T>);

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// The runtime of the guests that no server runs. The first call starts its thread.
pub(super) fn shared_runtime() -> io::Result<Handle> {
    static SHARED: Mutex<Option<Handle>> = Mutex::new(None);

    let mut shared = lock(&SHARED);
    if let Some(handle) = &*shared {
        return Ok(handle.clone());
    }
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    thread::Builder::new().name("stoker-http".into()).spawn(move || runtime.block_on(future::pending::<()>()))?;
    Ok(shared.insert(handle).clone())
}
