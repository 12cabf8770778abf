//! Running a case on Stoker.

use stoker::{
    Config, Engine, Error, Extern, ExternType, Instance, Linker, Memory, Module, SharedMemory, Store, Trap, Val,
    ValType,
};

use super::{Case, Outcome, digest, mix};

/// A random length is either small or absurd, and this keeps the second kind from taking long.
const MAX_HEAP: u64 = 1 << 20;

pub struct Run {
    pub store: Store<()>,
    pub instance: Option<Instance>,
    /// An error if a segment did not fit.
    pub outcome: Result<Outcome, Trap>,
    /// The function and offset of each frame of each trap.
    pub frames: Vec<(u32, u32)>,
}

fn bits(value: Val) -> u128 {
    match value {
        Val::I32(value) => value.cast_unsigned().into(),
        Val::I64(value) => value.cast_unsigned().into(),
        Val::F32(bits) => bits.into(),
        Val::F64(bits) => bits.into(),
        Val::V128(bits) => bits,
        reference => {
            (!matches!(reference, Val::FuncRef(None) | Val::ExternRef(None) | Val::AnyRef(None) | Val::ExnRef(None)))
                .into()
        }
    }
}

fn value(&(ty, bits): &(ValType, u128)) -> Val {
    match ty {
        ValType::I32 => Val::I32(bits as i32),
        ValType::I64 => Val::I64(bits as i64),
        ValType::F32 => Val::F32(bits as u32),
        ValType::F64 => Val::F64(bits as u64),
        ValType::V128 => Val::V128(bits),
        ValType::Ref(_) => Val::default_for(ty).unwrap(),
    }
}

/// Wasmi has one trap for every index that is outside a table. An uncaught exception is shown as an interrupt, which no
/// case has.
fn trap(error: &Error) -> Trap {
    if error.exception().is_some() {
        return Trap::Interrupted;
    }
    match error.trap().unwrap_or_else(|| panic!("{error:?}")) {
        Trap::UndefinedElement => Trap::TableOutOfBounds,
        trap => trap,
    }
}

pub fn run(case: &Case, config: &mut Config, fuel: Option<u64>) -> Run {
    let engine = Engine::new(config.max_heap(MAX_HEAP).consume_fuel(fuel.is_some()));
    let mut store = Store::new(&engine, ());
    fuel.into_iter().for_each(|fuel| store.set_fuel(fuel).unwrap());
    let module = Module::new(&engine, &case.wasm).unwrap();
    let mut frames = Vec::new();
    let mut linker = Linker::new();
    for (from, name, ty) in module.imports() {
        match ty {
            ExternType::Memory(ty) if ty.is_shared => {
                linker.define(from, name, SharedMemory::new(&engine, ty).unwrap())
            }
            ExternType::Memory(ty) => linker.define(from, name, Memory::new(&mut store, ty).unwrap()),
            _ => continue,
        };
    }
    let instance = linker.func_wrap("host", "mix", mix).instantiate(&mut store, &module);
    let made = instance.as_ref().ok().copied();
    let outcome = instance.map_err(|error| trap(&error)).map(|instance| {
        let call = |(name, arguments): &(String, Vec<_>)| {
            let arguments: Vec<Val> = arguments.iter().map(value).collect();
            let results = instance.get_func(&mut store, name).unwrap().call(&mut store, &arguments);
            results.map(|results| results.into_iter().map(bits).collect()).map_err(|error| {
                let abandoned = error.backtrace().into_iter().flat_map(|backtrace| backtrace.frames());
                frames.extend(abandoned.map(|frame| (frame.function_index(), frame.offset())));
                trap(&error)
            })
        };
        let calls = case.calls.iter().map(call).collect();
        let read = |name: &String| match instance.get_export(&mut store, name).unwrap() {
            Extern::Global(global) => vec![bits(global.get(&mut store))],
            Extern::Table(table) => (0..).map_while(|index| table.get(&mut store, index)).map(bits).collect(),
            Extern::Memory(memory) => digest(memory.data(&store)),
            other => {
                let memory = other.into_shared_memory(&store).unwrap();
                let mut bytes = vec![0; memory.data_size()];
                memory.read(0, &mut bytes).unwrap();
                digest(&bytes)
            }
        };
        Outcome { calls, state: case.state.iter().map(read).collect() }
    });
    Run { store, instance: made, outcome, frames }
}
