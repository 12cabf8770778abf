//! The workers: one for each shard, one for each guest that has lost its shard, and some that are idle.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

use stoker_wasi::Cancellation;
use tokio::runtime::Handle;

use super::exchange::{Exchange, Job, Stop};
use super::shard::Shard;
use crate::ctx::Driver;
use crate::lock;

/// How long an idle worker stays.
const LINGER: Duration = Duration::from_secs(10);
const STACK_SIZE: usize = 8 << 20;

/// A guest keeps its shard for this many times as long as guests usually take. Those that are alike then run one after another,
/// which is fastest, and one that spins is soon out of the way.
const SLICE_FACTOR: u32 = 4;
const MIN_SLICE: Duration = Duration::from_millis(2);
const MAX_SLICE: Duration = Duration::from_millis(100);

type HandleJob = dyn Fn(Job, &mut Seat) + Send + Sync;

pub(super) struct Pool {
    handle_job: Box<HandleJob>,
    /// A hook that blocks after its request has ended must not cost a thread for every later one.
    max_workers: usize,
    staff: Mutex<Staff>,
    has_work: Condvar,
    has_shrunk: Condvar,
    /// A moving average of the time that guests take if they never wait, in nanoseconds.
    usual_time: AtomicU64,
}

#[derive(Default)]
struct Staff {
    workers: Vec<Arc<Mutex<Worker>>>,
    idle: usize,
    /// The shards that have no worker.
    vacant: VecDeque<Arc<Shard>>,
    is_closed: bool,
}

#[derive(Default)]
struct Worker {
    shard: Option<Arc<Shard>>,
    running: Option<Running>,
}

struct Running {
    since: Instant,
    exchange: Arc<Exchange>,
    has_waited: bool,
}

/// What a worker lends to each of its guests.
pub(super) struct Seat {
    /// Gives the shard a turn, if the worker still has it.
    pub driver: Driver,
    /// Gives it to another worker.
    pub hand_over: Arc<dyn Fn() + Send + Sync>,
    /// The shard's.
    pub runtime: Handle,
    /// One that has never been cancelled, which saves opening another.
    pub cancellation: Option<Cancellation>,
}

impl Pool {
    pub fn new(max_workers: usize, handle_job: Box<HandleJob>) -> Arc<Self> {
        let (staff, has_work, has_shrunk, usual_time) = Default::default();
        Arc::new(Self { handle_job, max_workers, staff, has_work, has_shrunk, usual_time })
    }

    /// Finds a worker for a shard. If no thread can be had, the next worker to be free takes it.
    pub fn offer(self: &Arc<Self>, shard: Arc<Shard>) -> io::Result<()> {
        let mut staff = lock(&self.staff);
        staff.vacant.push_back(shard);
        self.has_work.notify_one();
        self.hire(&mut staff)
    }

    fn hire(self: &Arc<Self>, staff: &mut Staff) -> io::Result<()> {
        while staff.idle < staff.vacant.len() && staff.workers.len() < self.max_workers && !staff.is_closed {
            let worker = Arc::<Mutex<Worker>>::default();
            let (pool, own) = (self.clone(), worker.clone());
            thread::Builder::new().name("stoker-serve".into()).stack_size(STACK_SIZE).spawn(move || pool.work(&own))?;
            staff.workers.push(worker);
            staff.idle += 1;
        }
        Ok(())
    }

    fn work(self: &Arc<Self>, worker: &Arc<Mutex<Worker>>) {
        let mut cancellation = None;
        while let Some(shard) = self.await_shard(worker) {
            let mut seat = self.seat(worker, shard.handle(), cancellation);
            lock(worker).shard = Some(shard.clone());
            while let Some(job) = shard.next_job() {
                if !self.run(worker, job, &mut seat) {
                    break;
                }
            }
            lock(worker).shard = None;
            cancellation = seat.cancellation;
            lock(&self.staff).idle += 1;
        }
    }

    /// If none comes, the worker is no longer one.
    fn await_shard(&self, worker: &Arc<Mutex<Worker>>) -> Option<Arc<Shard>> {
        let has_none = |staff: &mut Staff| staff.vacant.is_empty() && !staff.is_closed;
        let waited = self.has_work.wait_timeout_while(lock(&self.staff), LINGER, has_none);
        let (mut staff, _) = waited.unwrap_or_else(PoisonError::into_inner);
        staff.idle -= 1;
        let shard = staff.vacant.pop_front();
        if shard.is_none() {
            staff.workers.retain(|other| !Arc::ptr_eq(other, worker));
            self.has_shrunk.notify_all();
        }
        shard
    }

    fn seat(
        self: &Arc<Self>,
        worker: &Arc<Mutex<Worker>>,
        runtime: &Handle,
        cancellation: Option<Cancellation>,
    ) -> Seat {
        let (pool, leaver, holder) = (self.clone(), worker.clone(), worker.clone());
        let hand_over = move || {
            let mut worker = lock(&leaver);
            worker.running.iter_mut().for_each(|running| running.has_waited = true);
            let shard = worker.shard.take();
            drop(worker);
            shard.into_iter().for_each(|shard| _ = pool.offer(shard));
        };
        let turn = move || {
            let shard = lock(&holder).shard.clone();
            shard.inspect(|shard| shard.turn());
        };
        let driver = Driver(Some(Arc::new(turn)));
        Seat { driver, hand_over: Arc::new(hand_over), runtime: runtime.clone(), cancellation }
    }

    /// Runs a guest, and says whether the worker still has its shard.
    fn run(&self, worker: &Mutex<Worker>, job: Job, seat: &mut Seat) -> bool {
        let (since, exchange) = (Instant::now(), job.exchange.clone());
        lock(worker).running = Some(Running { since, exchange, has_waited: false });
        // A host function's panic has been printed, and is this request's error alone.
        _ = panic::catch_unwind(AssertUnwindSafe(|| (self.handle_job)(job, seat)));

        let took = since.elapsed();
        let mut worker = lock(worker);
        if worker.running.take().is_some_and(|running| !running.has_waited) && took < MAX_SLICE {
            let usual = self.usual_time.load(Relaxed);
            self.usual_time.store(usual - usual / 8 + took.as_nanos() as u64 / 8, Relaxed);
        }
        worker.shard.is_some()
    }

    /// Stops the guests that have had `timeout`, and takes their shards from those that have had their slice. Says whether any is
    /// running.
    pub fn inspect(self: &Arc<Self>, timeout: Duration, cores: usize) -> bool {
        let mut staff = lock(&self.staff);
        let is_computing = |worker: &Worker| worker.running.as_ref().is_some_and(|running| !running.has_waited);
        let has_free_core = staff.workers.iter().filter(|worker| is_computing(&lock(worker))).count() < cores;
        let slice = (Duration::from_nanos(self.usual_time.load(Relaxed)) * SLICE_FACTOR).clamp(MIN_SLICE, MAX_SLICE);

        let (now, mut is_any_running) = (Instant::now(), false);
        let Staff { workers, vacant, .. } = &mut *staff;
        for mut worker in workers.iter().map(|worker| lock(worker)) {
            let Some(Running { since, exchange, .. }) = &worker.running else { continue };
            let age = now.saturating_duration_since(*since);
            is_any_running = true;
            if age >= timeout {
                exchange.stop(Stop::Timeout);
            }
            let is_needed = |shard: &Shard| has_free_core && age >= MIN_SLICE && !shard.queue.is_empty();
            if let Some(shard) = worker.shard.take_if(|shard| age >= slice || is_needed(shard)) {
                vacant.push_back(shard);
                self.has_work.notify_one();
            }
        }
        _ = self.hire(&mut staff);
        is_any_running
    }

    /// Lets the workers end, and waits at most `patience` for that. The shards' queues must have been closed.
    pub fn close(&self, patience: Duration) {
        let mut staff = lock(&self.staff);
        staff.is_closed = true;
        self.has_work.notify_all();
        drop(self.has_shrunk.wait_timeout_while(staff, patience, |staff| !staff.workers.is_empty()));
    }
}
