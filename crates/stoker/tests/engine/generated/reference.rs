//! Running a case on Wasmi, an interpreter that shares no code with Stoker's compilers or runtime.

use stoker::{HeapType, Trap, ValType};
use wasmi::{
    Config, Engine, Error, Extern, F32, F64, Instance, Linker, Memory, Module, Nullable, Store, TrapCode, Val,
};

use super::{Case, Outcome, digest, mix};

pub struct Run {
    pub store: Store<()>,
    pub instance: Instance,
    pub outcome: Outcome,
}

fn bits(value: &Val) -> u128 {
    match value {
        Val::I32(value) => value.cast_unsigned().into(),
        Val::I64(value) => value.cast_unsigned().into(),
        Val::F32(value) => value.to_bits().into(),
        Val::F64(value) => value.to_bits().into(),
        Val::V128(value) => value.as_u128(),
        Val::FuncRef(reference) => (!reference.is_null()).into(),
        Val::ExternRef(reference) => (!reference.is_null()).into(),
    }
}

fn value(&(ty, bits): &(ValType, u128)) -> Val {
    match ty {
        ValType::I32 => Val::I32(bits as i32),
        ValType::I64 => Val::I64(bits as i64),
        ValType::F32 => Val::F32(F32::from_bits(bits as u32)),
        ValType::F64 => Val::F64(F64::from_bits(bits as u64)),
        ValType::V128 => Val::V128(bits.into()),
        ValType::Ref(ty) if ty.heap == HeapType::Extern => Val::ExternRef(Nullable::Null),
        ValType::Ref(_) => Val::FuncRef(Nullable::Null),
    }
}

fn trap(error: Error) -> Trap {
    match error.as_trap_code() {
        Some(TrapCode::UnreachableCodeReached) => Trap::Unreachable,
        Some(TrapCode::MemoryOutOfBounds) => Trap::MemoryOutOfBounds,
        Some(TrapCode::TableOutOfBounds) => Trap::TableOutOfBounds,
        Some(TrapCode::IndirectCallToNull) => Trap::UninitializedElement,
        Some(TrapCode::IntegerDivisionByZero) => Trap::DivisionByZero,
        Some(TrapCode::IntegerOverflow) => Trap::IntegerOverflow,
        Some(TrapCode::BadConversionToInteger) => Trap::InvalidConversion,
        Some(TrapCode::BadSignature) => Trap::SignatureMismatch,
        _ => panic!("Wasmi failed: {error}"),
    }
}

/// Makes a case's calls in `wasm`, which is its module or a rewriting of it. There is no run if a segment does not fit.
pub fn run(case: &Case, wasm: &[u8]) -> Option<Run> {
    let engine = Engine::new(
        Config::default().wasm_wide_arithmetic(true).set_max_recursion_depth(10_000).set_max_stack_height(1 << 26),
    );
    let (mut store, mut linker) = (Store::new(&engine, ()), Linker::new(&engine));
    linker.func_wrap("host", "mix", mix).unwrap();
    let module = Module::new(&engine, wasm).unwrap();
    for import in module.imports() {
        if let Some(&ty) = import.ty().memory() {
            linker.define(import.module(), import.name(), Memory::new(&mut store, ty).unwrap()).unwrap();
        }
    }
    let instance = linker.instantiate_and_start(&mut store, &module).ok()?;
    let call = |(name, arguments): &(String, Vec<_>)| {
        let func = instance.get_func(&store, name).unwrap();
        let arguments: Vec<Val> = arguments.iter().map(value).collect();
        let mut results: Vec<Val> = func.ty(&store).results().iter().copied().map(Val::default_for_ty).collect();
        func.call(&mut store, &arguments, &mut results).map_err(trap)?;
        Ok(results.iter().map(bits).collect())
    };
    let calls = case.calls.iter().map(call).collect();
    let read = |name: &String| match instance.get_export(&store, name).unwrap() {
        Extern::Global(global) => vec![bits(&global.get(&store))],
        Extern::Table(table) => (0..).map_while(|at| table.get(&store, at)).map(|it| (!it.is_null()).into()).collect(),
        other => digest(other.into_memory().unwrap().data(&store)),
    };
    let outcome = Outcome { calls, state: case.state.iter().map(read).collect() };
    Some(Run { store, instance, outcome })
}
