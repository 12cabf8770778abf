//! The code map answers for any address, even in a signal handler.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{mem, ptr, thread};

use stoker_module::Entity;
use stoker_runtime::*;

use crate::support::{self, Lazy};

/// The first function is spent in the second, and the third is never called.
const SOURCE: &str = r#"(func (call 1))
    (func (local i32) (loop (br_if 0 (i32.ne (i32.const 1000000) (local.tee 0 (i32.add (local.get 0) (i32.const 1)))))))
    (func (result i32) (i32.const 3))"#;

#[test]
fn every_byte_of_a_body_is_found_until_it_is_freed() {
    if !stoker_baseline::is_supported() {
        return;
    }
    let (_, module) = support::load(SOURCE, ModuleOptions { evictable: true, ..ModuleOptions::default() });
    // SAFETY: the code is the compiler's, and nothing frees any while it is looked up.
    unsafe {
        let install =
            |function| module.code().install(function, &support::compile(&module, function), CodeKind::Baseline);
        let bodies = [0, 1, 2].map(|function| install(function).unwrap());
        for (function, body) in (0..).zip(bodies.clone()) {
            body.for_each(|pc| assert_eq!(code_at(pc), Some(CodeAt::Function(function, CodeKind::Baseline))));
        }
        assert_eq!(code_at(bodies[0].start - 1), Some(CodeAt::Thunk));
        for pc in [0, usize::MAX, bodies[2].end + 4096, code_at as *const () as usize] {
            assert_eq!(code_at(pc), None);
        }
        module.code().evict(1);
        assert!(bodies[1].clone().all(|pc| code_at(pc).is_none()));
        assert_eq!(code_at(bodies[2].start), Some(CodeAt::Function(2, CodeKind::Baseline)));
    }
}

static IN_THE_LOOP: AtomicUsize = AtomicUsize::new(0);
static ELSEWHERE: AtomicUsize = AtomicUsize::new(0);
static ALLOCATIONS_IN_HANDLER: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static IS_IN_HANDLER: Cell<bool> = const { Cell::new(false) };
}

struct Watched;

// SAFETY: it passes everything on to the system's allocator.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS_IN_HANDLER.fetch_add(IS_IN_HANDLER.get().into(), Relaxed);
        // SAFETY: promised by the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: promised by the caller.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Watched = Watched;

fn program_counter(context: &libc::ucontext_t) -> usize {
    #[cfg(target_arch = "aarch64")]
    return context.uc_mcontext.pc as usize;
    #[cfg(target_arch = "x86_64")]
    return context.uc_mcontext.gregs[libc::REG_RIP as usize] as usize;
}

extern "C" fn sample(_: libc::c_int, _: *mut libc::siginfo_t, context: *mut libc::ucontext_t) {
    IS_IN_HANDLER.set(true);
    // SAFETY: the kernel passes the context, and this thread was running at that address.
    let found = unsafe { code_at(program_counter(&*context)) };
    let is_in_loop = found == Some(CodeAt::Function(1, CodeKind::Baseline));
    if is_in_loop { &IN_THE_LOOP } else { &ELSEWHERE }.fetch_add(1, Relaxed);
    IS_IN_HANDLER.set(false);
}

/// The sampled thread spends much of its time with the code space locked, so a handler that took the lock would hang.
#[test]
fn a_signal_handler_reads_it_while_code_comes_and_goes() {
    if !stoker_baseline::is_supported() {
        return;
    }
    // SAFETY: a zeroed `sigaction` is valid, and the handler has the type that `SA_SIGINFO` asks for.
    let sampled = unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (sample as *const () as usize, libc::SA_SIGINFO | libc::SA_RESTART);
        assert_eq!(libc::sigaction(libc::SIGPROF, &action, ptr::null_mut()), 0);
        libc::pthread_self()
    };
    let (runtime, module) = support::load(SOURCE, ModuleOptions { evictable: true, ..ModuleOptions::default() });
    let (mut store, mut host) = (Store::new::<Lazy>(&runtime), Lazy(module.clone()));
    let instance = store.instantiate(&mut host, &module, &[]).unwrap();
    let Extern::Func(main) = store.entity(instance, Entity::Func(0)) else { panic!() };

    let (is_done, start, third) = (AtomicBool::new(false), Instant::now(), support::compile(&module, 2));
    let churn = || {
        // SAFETY: the code is the compiler's, for this function.
        unsafe { module.code().install(2, &third, CodeKind::Baseline) }.unwrap();
        module.code().evict(2);
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                // SAFETY: the thread outlives the scope.
                unsafe { libc::pthread_kill(sampled, libc::SIGPROF) };
                churn();
                drop(support::load(SOURCE, ModuleOptions::default()));
            }
        });
        while IN_THE_LOOP.load(Relaxed).min(ELSEWHERE.load(Relaxed)) < 20 && start.elapsed() < Duration::from_secs(120)
        {
            store.call(&mut host, main, &mut []).unwrap();
            (0..100).for_each(|_| churn());
        }
        is_done.store(true, Relaxed);
    });
    assert!(IN_THE_LOOP.load(Relaxed) >= 20 && ELSEWHERE.load(Relaxed) >= 20);
    assert_eq!(ALLOCATIONS_IN_HANDLER.load(Relaxed), 0);
}
