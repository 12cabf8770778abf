//! The `spectest` module, which scripts may import from.

use stoker::{
    Engine, Global, GlobalType, Limits, Linker, Memory, RefType, SharedMemory, Store, Table, TableType, Val, ValType,
};

const NAME: &str = "spectest";

/// The one thing that all of a script's threads have in common.
pub fn shared_memory(engine: &Engine) -> stoker::Result<SharedMemory> {
    SharedMemory::new(engine, Limits::new(1, Some(2)).shared())
}

pub fn linker(store: &mut Store<()>, shared_memory: &SharedMemory) -> stoker::Result<Linker<()>> {
    let mut linker = Linker::new();
    // No assertion can see what these print.
    linker.func_wrap(NAME, "print", || {});
    linker.func_wrap(NAME, "print_i32", |_: i32| {});
    linker.func_wrap(NAME, "print_i64", |_: i64| {});
    linker.func_wrap(NAME, "print_f32", |_: f32| {});
    linker.func_wrap(NAME, "print_f64", |_: f64| {});
    linker.func_wrap(NAME, "print_i32_f32", |_: i32, _: f32| {});
    linker.func_wrap(NAME, "print_f64_f64", |_: f64, _: f64| {});

    let globals = [
        ("global_i32", ValType::I32, Val::I32(666)),
        ("global_i64", ValType::I64, Val::I64(666)),
        ("global_f32", ValType::F32, Val::from(666.6f32)),
        ("global_f64", ValType::F64, Val::from(666.6f64)),
    ];
    for (name, content, value) in globals {
        linker.define(NAME, name, Global::new(store, GlobalType::new(content, false), value)?);
    }
    for (name, limits) in [("table", Limits::new(10, Some(20))), ("table64", Limits::new_64(10, Some(20)))] {
        let ty = TableType::new(RefType::FUNCREF, limits);
        linker.define(NAME, name, Table::new(store, ty, Val::FuncRef(None))?);
    }
    linker.define(NAME, "memory", Memory::new(store, Limits::new(1, Some(2)))?);
    linker.define(NAME, "shared_memory", shared_memory.clone());
    Ok(linker)
}
