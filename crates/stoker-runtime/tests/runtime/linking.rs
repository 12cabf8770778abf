//! Calls come to a function's present code, however far away that is and whichever thread has installed it.

use std::sync::Arc;
use std::thread;

use stoker_abi::CompiledFunction;
use stoker_module::Entity;
use stoker_runtime::*;

use crate::support::{self, Lazy};

const OUTER: u32 = 0;
const MIDDLE: u32 = 1;
const INNER: u32 = 2;
const PADDING: u32 = 3;

/// Each function's version is one digit of the outer one's result.
fn source(version: u32) -> String {
    format!(
        "(func (result i32) (i32.add (call 1) (i32.const {version}00)))
        (func (result i32) (i32.add (call 2) (i32.const {version}0)))
        (func (result i32) (i32.const {version}))
        (func)"
    )
}

struct Program {
    module: Arc<LoadedModule>,
    store: Box<Store>,
    outer: FuncId,
}

impl Program {
    /// A function that has no code at its first call gets version 1.
    fn new() -> Self {
        let (runtime, module) = support::load(&source(1), ModuleOptions::default());
        let mut store = Store::new::<Lazy>(&runtime);
        let instance = store.instantiate(&mut Lazy(module.clone()), &module, &[]).unwrap();
        let Extern::Func(outer) = store.entity(instance, Entity::Func(OUTER)) else { panic!() };
        Self { module, store, outer }
    }

    fn versions(&mut self) -> Bits {
        let mut result = [0];
        self.store.call(&mut Lazy(self.module.clone()), self.outer, &mut result).unwrap();
        result[0]
    }
}

fn install(module: &LoadedModule, function: u32, version: u32, kind: CodeKind) -> usize {
    let compiled = support::compile(&support::load(&source(version), ModuleOptions::default()).1, function);
    // SAFETY: the code is for a module that differs only in its constants, and baseline code can stand for any kind here.
    unsafe { module.code().install(function, &compiled, kind) }.unwrap().start
}

#[test]
fn calls_reach_across_the_code_space() {
    if !stoker_baseline::is_supported() {
        return;
    }
    let mut program = Program::new();
    let module = &program.module.clone();
    assert_eq!(program.versions(), 111);
    let near = install(module, INNER, 1, CodeKind::Profiled);
    let padding = CompiledFunction { code: vec![0; 70 << 20], ..CompiledFunction::default() };
    // SAFETY: nothing calls the function.
    unsafe { module.code().install(PADDING, &padding, CodeKind::Portable) }.unwrap();

    // From near to far by a replaced entry, and back by a call.
    let far = install(module, MIDDLE, 2, CodeKind::Optimized);
    assert!(far - near > stoker_abi::aarch64::BRANCH_REACH);
    assert_eq!(program.versions(), 121);
    // From far to far by a patched call.
    install(module, INNER, 3, CodeKind::Optimized);
    assert_eq!(program.versions(), 123);
    // From near to far by a call.
    install(module, OUTER, 4, CodeKind::Profiled);
    assert_eq!(program.versions(), 423);
    install(module, OUTER, 5, CodeKind::Optimized);
    assert_eq!(program.versions(), 523);

    // From far to near by a replaced entry. Only on AArch64 does baseline code begin as replaceable optimised code does.
    if cfg!(target_arch = "aarch64") {
        install(module, MIDDLE, 6, CodeKind::Profiled);
        module.code().resume_profiling(MIDDLE);
        assert_eq!(program.versions(), 563);
        module.code().stop_profiling(MIDDLE);
        assert_eq!(program.versions(), 523);
    }
}

#[test]
fn code_that_is_installed_together_is_run_by_whoever_needs_it_first() {
    if !stoker_baseline::is_supported() {
        return;
    }
    struct Idle;
    impl Host for Idle {
        fn first_call(&mut self, _: usize, _: u32) -> Result<(), BoxError> {
            Ok(())
        }
    }
    let (runtime, module) = support::load(&source(1), ModuleOptions::default());
    let call = || {
        let (mut store, mut result) = (Store::new::<Idle>(&runtime), [0]);
        let instance = store.instantiate(&mut Idle, &module, &[]).unwrap();
        let Extern::Func(outer) = store.entity(instance, Entity::Func(OUTER)) else { panic!() };
        store.call(&mut Idle, outer, &mut result).unwrap();
        result[0]
    };
    module.code().install_together(|| {
        for function in [OUTER, MIDDLE, INNER] {
            assert!(!module.code().is_compiled(function));
            install(&module, function, 2, CodeKind::Baseline);
            assert!(module.code().is_compiled(function));
        }
        assert_eq!(thread::scope(|scope| scope.spawn(call).join().unwrap()), 222);
        install(&module, INNER, 3, CodeKind::Optimized);
    });
    assert_eq!(call(), 223);
}
