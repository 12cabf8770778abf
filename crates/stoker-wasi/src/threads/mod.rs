//! wasi-threads: each thread is a new instance of the module, in a store of its own, on the memory that they all import.

mod running;

use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, OnceLock};

use stoker::{Caller, Error, ErrorKind, ExternType, Instance, Linker, Module, Result, SharedMemory, Store, TypedFunc};

use self::running::{Ending, Running};
use crate::p1::error::Errno;
use crate::{Cancellation, WasiCtx};

const MODULE: &str = "wasi";
const SPAWN: &str = "thread-spawn";
const START: &str = "wasi_thread_start";

/// What `thread-spawn` returns if there is no room for a thread.
const NO_ROOM: i32 = -(Errno::Again as i32);

type Instantiate<T> = dyn Fn(&Linker<T>, &mut Store<T>) -> Result<Instance> + Send + Sync;

/// Runs a program that may start threads, as those for `wasm32-wasip1-threads` do. Any other program runs as it would without
/// this.
///
/// ```
/// use stoker::{Engine, Linker, Module, Store};
/// use stoker_wasi::{Threads, WasiCtx};
///
/// let engine = Engine::default();
/// let module = Module::new(&engine, r#"
///     (module
///         (import "wasi" "thread-spawn" (func $spawn (param i32) (result i32)))
///         (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
///         (import "env" "memory" (memory 1 1 shared))
///         (func (export "wasi_thread_start") (param $id i32) (param $argument i32) (call $exit (local.get $argument)))
///         (func (export "_start") (drop (call $spawn (i32.const 7))) (loop (br 0))))"#)?;
///
/// let mut store = Store::new(&engine, WasiCtx::builder().build());
/// let mut linker = Linker::new();
/// stoker_wasi::add_to_linker(&mut linker, |ctx| ctx);
/// let threads = Threads::new(&mut linker, &mut store, &module, |ctx| ctx, |ctx| ctx)?;
/// let result = threads.run(&mut store, |store| {
///     linker.instantiate(store, &module)?.get_typed_func::<(), ()>(store, "_start")?.call(store, ())
/// });
/// assert_eq!(result.unwrap_err().exit_status(), Some(7));
/// # Ok::<(), stoker::Error>(())
/// ```
pub struct Threads<T: 'static> {
    /// Absent if the module cannot start a thread.
    recipe: Option<Recipe<T>>,
    limit: usize,
    /// Where `thread-spawn` finds the program, once it runs.
    program: Arc<OnceLock<Program<T>>>,
}

/// How to make a thread's instance.
struct Recipe<T: 'static> {
    module: Module,
    linker: Linker<T>,
    get: fn(&mut T) -> &mut WasiCtx,
    data: Box<dyn Fn(WasiCtx) -> T + Send + Sync>,
    instantiate: Option<Box<Instantiate<T>>>,
}

struct Program<T: 'static> {
    recipe: Recipe<T>,
    running: Arc<Running>,
}

impl Threads<WasiCtx> {
    /// How many threads may run at once, besides the main one, unless a [`limit`](Self::limit) is set.
    pub const DEFAULT_LIMIT: usize = 1024;

    /// Whether `module` imports the function that starts a thread.
    pub fn are_used_by(module: &Module) -> bool {
        module.imports().any(|(from, name, _)| (from, name) == (MODULE, SPAWN))
    }
}

impl<T: Send + 'static> Threads<T> {
    /// Defines `wasi`.`thread-spawn` in `linker` if `module` imports it, and each shared memory that it imports and `linker`
    /// lacks. `get` finds the context in a store's data, and `data` makes the data of a new thread's store.
    ///
    /// Threads use a copy of `linker` as it is now. What they take from it must serve any store, as host functions and shared
    /// memories do. Make anything else in [`instantiate_with`](Self::instantiate_with).
    ///
    /// # Errors
    ///
    /// If a memory cannot be made.
    pub fn new(
        linker: &mut Linker<T>,
        store: &mut Store<T>,
        module: &Module,
        get: fn(&mut T) -> &mut WasiCtx,
        data: impl Fn(WasiCtx) -> T + Send + Sync + 'static,
    ) -> Result<Self> {
        for (from, name, limits) in shared_memories(module) {
            if linker.get(store, from, name).is_none() {
                linker.define(from, name, SharedMemory::new(store.engine(), limits)?);
            }
        }

        let program = Arc::new(OnceLock::<Program<T>>::new());
        let recipe = Threads::are_used_by(module).then(|| {
            // The program holds a linker, so the linker must not hold the program.
            let program = Arc::downgrade(&program);
            linker.func_wrap(MODULE, SPAWN, move |mut caller: Caller<'_, T>, argument: i32| {
                match program.upgrade().as_deref().and_then(OnceLock::get) {
                    Some(program) => program.spawn(&mut caller, argument),
                    None => Err(refusal("it was called outside `Threads::run`")),
                }
            });
            Recipe { module: module.clone(), linker: linker.clone(), get, data: Box::new(data), instantiate: None }
        });
        Ok(Self { recipe, limit: Threads::DEFAULT_LIMIT, program })
    }

    /// Sets how many threads may run at once, besides the main one. Past that, `thread-spawn` returns a negative number.
    pub fn limit(&mut self, threads: usize) -> &mut Self {
        self.limit = threads;
        self
    }

    /// Has `instantiate` make each thread's instance, from the copy of the linker and the thread's new store. If it adds a
    /// module that has no shared memory, the engine must be [interruptible](stoker::Config::interruptible).
    pub fn instantiate_with(
        &mut self,
        instantiate: impl Fn(&Linker<T>, &mut Store<T>) -> Result<Instance> + Send + Sync + 'static,
    ) -> &mut Self {
        if let Some(recipe) = &mut self.recipe {
            recipe.instantiate = Some(Box::new(instantiate));
        }
        self
    }

    /// Calls `main`, which instantiates the module in `store` and runs it. The program ends when `main` returns, or when any
    /// thread exits or fails. Every thread is then stopped and joined, so that `store`'s profile is the sum of them all.
    ///
    /// # Errors
    ///
    /// The exit, trap or other error that ended the program, with the backtrace of the thread that met it.
    ///
    /// # Panics
    ///
    /// If a host function panics in any thread.
    pub fn run<R>(self, store: &mut Store<T>, main: impl FnOnce(&mut Store<T>) -> Result<R>) -> Result<R> {
        let Some(recipe) = self.recipe else { return main(store) };
        let get = recipe.get;
        let host = &mut get(store.data_mut()).host;
        let embedders = host.cancellation().cloned();
        let cancellation = Cancellation::within(embedders.as_ref()).map_err(Error::host)?;
        host.set_cancellation(Some(cancellation.clone()));
        let running = Arc::new(Running::new(self.limit, cancellation));
        self.program.get_or_init(|| Program { recipe, running: running.clone() });

        let result = panic::catch_unwind(AssertUnwindSafe(|| main(store)));
        let (ending, observed) = running.finish();
        let ctx = get(store.data_mut());
        ctx.host.set_cancellation(embedders);
        ctx.add_observed(observed);
        match (result, ending) {
            (Err(payload), _) | (_, Ending::Panicked(payload)) => panic::resume_unwind(payload),
            (Ok(_), Ending::Failed(error)) => Err(error),
            (Ok(result), Ending::Main) => result,
        }
    }
}

impl<T: Send + 'static> Program<T> {
    /// The instance is made here, in the caller's thread, so that the guest can be told of a lack of room.
    fn spawn(&self, caller: &mut Caller<'_, T>, argument: i32) -> Result<i32> {
        let get = self.recipe.get;
        if get(caller.data_mut()).host.is_deterministic() {
            return Err(refusal(
                "a deterministic run cannot start a thread, since threads interleave differently each time",
            ));
        }
        if shared_memories(&self.recipe.module).next().is_none() {
            return Err(refusal(
                "the module imports no shared memory; link it with --import-memory and --shared-memory",
            ));
        }
        let Some(reservation) = self.running.reserve(|| caller.thread_group())? else { return Ok(NO_ROOM) };
        let (mut store, start) = match self.recipe.make(caller) {
            Err(error) if error.kind() == ErrorKind::Resource => return Ok(NO_ROOM),
            result => result?,
        };
        if !caller.thread_group().can_stop() {
            return Err(refusal(
                "the program has a module with no shared memory, in which a thread could not be stopped; \
                 use `Config::interruptible`",
            ));
        }
        let id = reservation.id();
        let started = reservation.start(move |running| {
            if let Err(error) = start.call(&mut store, (id, argument)) {
                running.end(Ending::Failed(error));
            }
            running.add_observed(get(store.data_mut()).observed());
        })?;
        Ok(if started { id } else { NO_ROOM })
    }
}

/// A thread's first function, which takes its id and the argument of `thread-spawn`.
type Start = TypedFunc<(i32, i32), ()>;

impl<T: 'static> Recipe<T> {
    fn make(&self, caller: &mut Caller<'_, T>) -> Result<(Store<T>, Start)> {
        let ctx = (self.get)(caller.data_mut()).for_thread();
        let mut store = caller.thread_group().new_store((self.data)(ctx))?;
        let instance = match &self.instantiate {
            Some(instantiate) => instantiate(&self.linker, &mut store),
            None => self.linker.instantiate(&mut store, &self.module),
        }?;
        let start = instance.get_typed_func(&mut store, START);
        let start = start.map_err(|error| refusal(format_args!("a thread needs `{START}(i32, i32)`: {error}")))?;
        Ok((store, start))
    }
}

/// The shared memories that `module` imports.
fn shared_memories(module: &Module) -> impl Iterator<Item = (&str, &str, stoker::Limits)> {
    module.imports().filter_map(|(from, name, ty)| match ty {
        ExternType::Memory(limits) if limits.is_shared => Some((from, name, limits)),
        _ => None,
    })
}

fn refusal(reason: impl fmt::Display) -> Error {
    Error::host(format!("{SPAWN}: {reason}"))
}

impl<T> fmt::Debug for Threads<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Threads").field("limit", &self.limit).finish_non_exhaustive()
    }
}
