//! The thread that accepts connections, watches the clock, and shuts the server down.

use std::io::{self, ErrorKind};
use std::net;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Builder;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::sleep;

use super::Limits;
use super::connection::Connection;
use super::pool::Pool;
use super::shard::Shard;
use super::status::Status;

/// The time between looks at the running guests.
const TICK: Duration = Duration::from_millis(2);
/// After so many with none, the supervisor sleeps until a request comes. That request then pays for waking it.
const QUIET_TICKS: u32 = 50;
/// How long to wait when the process has no descriptor or memory for a connection.
const BACK_OFF: Duration = Duration::from_millis(50);

pub(super) fn supervise(
    listener: net::TcpListener,
    cores: usize,
    pool: &Arc<Pool>,
    limits: &Arc<Limits>,
    status: &Arc<Status>,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    // The standard library's backlog is too short for a burst of clients. The kernel caps this one.
    rustix::net::listen(&listener, i32::MAX)?;
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let shards = (0..cores).map(|_| Shard::new().map(Arc::new)).collect::<io::Result<Vec<_>>>()?;

    let outcome = runtime.block_on(async {
        shards.iter().try_for_each(|shard| pool.offer(shard.clone()))?;
        let (close, closing) = watch::channel(());
        let room = Arc::new(Semaphore::new(limits.max_connections.min(Semaphore::MAX_PERMITS)));
        let acceptor =
            Acceptor { shards: shards.clone(), limits: limits.clone(), status: status.clone(), room, closing };
        let accepting = tokio::spawn(acceptor.clone().accept(TcpListener::from_std(listener.try_clone()?)?));
        watch_guests(pool, limits, status, cores).await;

        accepting.abort();
        _ = accepting.await;
        acceptor.accept_last(listener);
        close.send_replace(());
        // Only a client that takes a response a little at a time can outlast this.
        let (start, patience) = (Instant::now(), limits.timeout.saturating_add(limits.idle_timeout));
        while (status.connections.load(Relaxed) > 0 || status.has_requests()) && start.elapsed() < patience {
            sleep(TICK).await;
            pool.inspect(limits.timeout, cores);
        }
        pool.inspect(Duration::ZERO, cores);
        Ok(())
    });
    shards.iter().for_each(|shard| shard.queue.close());
    pool.close(limits.idle_timeout);
    outcome
}

/// Returns when the server is to stop.
async fn watch_guests(pool: &Arc<Pool>, limits: &Limits, status: &Status, cores: usize) {
    let mut quiet_ticks = QUIET_TICKS;
    while !status.is_stopping() {
        if quiet_ticks >= QUIET_TICKS {
            status.rest().await;
            quiet_ticks = 0;
        }
        sleep(TICK).await;
        quiet_ticks = if pool.inspect(limits.timeout, cores) { 0 } else { quiet_ticks + 1 };
    }
}

#[derive(Clone)]
struct Acceptor {
    shards: Vec<Arc<Shard>>,
    limits: Arc<Limits>,
    status: Arc<Status>,
    room: Arc<Semaphore>,
    closing: watch::Receiver<()>,
}

impl Acceptor {
    async fn accept(self, listener: TcpListener) {
        while let Ok(permit) = self.room.clone().acquire_owned().await {
            match listener.accept().await.and_then(|(stream, _)| stream.into_std()) {
                Ok(stream) => self.assign(stream, permit),
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(_) => sleep(BACK_OFF).await,
            }
        }
    }

    /// Takes the connections that the kernel has already made, as far as there is room. Closing the listener would reset them.
    fn accept_last(&self, listener: net::TcpListener) {
        for stream in listener.incoming().take(self.room.available_permits()).map_while(Result::ok) {
            if let (Ok(()), Ok(permit)) = (stream.set_nonblocking(true), self.room.clone().try_acquire_owned()) {
                self.assign(stream, permit);
            }
        }
    }

    /// Gives a connection to the shard that has fewest.
    fn assign(&self, stream: net::TcpStream, permit: OwnedSemaphorePermit) {
        let shard = self.shards.iter().min_by_key(|shard| shard.connections()).expect("there is a core");
        let (limits, status, closing) = (self.limits.clone(), self.status.clone(), self.closing.clone());
        let connection = Connection { limits, status, queue: shard.queue.clone() };
        self.status.connections.fetch_add(1, Relaxed);
        shard.handle().spawn(async move {
            if let Ok(stream) = stream.set_nodelay(true).and_then(|()| TcpStream::from_std(stream)) {
                connection.serve(stream, closing).await;
            }
            connection.status.connections.fetch_sub(1, Relaxed);
            drop(permit);
        });
    }
}
