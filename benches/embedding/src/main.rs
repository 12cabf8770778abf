//! Times calls and instantiation in Stoker and in Wasmtime, each with its default settings.
//!
//! ```sh
//! cargo run --release --manifest-path benches/embedding/Cargo.toml [MODULE.wasm ...]
//! ```
//!
//! The engines take turns in many short rounds, so that a change in the machine's speed falls on both.

mod components;

use std::error::Error;
use std::hint::black_box;
use std::time::{Duration, Instant};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Does something so many times.
type Work = Box<dyn FnMut(u32)>;

const ROUNDS: usize = 101;
const ROUND: Duration = Duration::from_millis(2);
const IMPORTS: usize = 20;
/// More instances than Stoker keeps the address space of.
const CROWD: u32 = 2000;

const CALLS: &str = r#"(module
    (import "host" "f0" (func $out (param i32 i32) (result i32)))
    (func (export "in") (param i32 i32) (result i32) (i32.add (local.get 0) (local.get 1)))
    (func (export "out") (param i32 i32) (result i32)
        (loop
            (local.set 1 (call $out (local.get 0) (local.get 1)))
            (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1)))))
        (local.get 1)))"#;

/// A module of the size and shape of a small program in Rust. Its export reads its data, writes its stack, and calls through
/// its table.
fn plug_in() -> String {
    let import = |n| format!(r#"(import "host" "f{n}" (func (param i32 i32) (result i32)))"#);
    let function = |n| format!("(func (result i32) (i32.const {n}))");
    format!(
        r#"(module {} {} (memory 21) (data (i32.const 0x100000) "{}") (table funcref (elem {}))
            (func (export "in") (param i32 i32) (result i32)
                (i32.store (i32.const 0xffff0) (i32.load (i32.const 0x100000)))
                (call_indirect (result i32) (local.get 0))))"#,
        (0..IMPORTS).map(import).collect::<String>(),
        (0..500).map(function).collect::<String>(),
        "x".repeat(256 << 10),
        (IMPORTS..IMPORTS + 500).map(|index| format!("{index} ")).collect::<String>(),
    )
}

/// The cases, in code that is the same for both engines but for the making of a linker.
macro_rules! cases {
    ($name:ident, $api:ident, $new_linker:expr) => {
        fn $name(files: &[String]) -> Result<Vec<(String, Work)>> {
            use $api::{Caller, Engine, InstancePre, Linker, Module, Store};

            let engine = Engine::default();
            let prepare = |source: &[u8]| -> Result<InstancePre<u32>> {
                let (module, mut linker): (_, Linker<u32>) = (Module::new(&engine, source)?, $new_linker(&engine));
                for n in 0..IMPORTS {
                    let add = |caller: Caller<'_, u32>, a: u32, b: u32| a.wrapping_add(b) ^ caller.data();
                    let _ = linker.func_wrap("host", &format!("f{n}"), add);
                }
                let _ = linker.define_unknown_imports_as_traps(&module);
                Ok(linker.instantiate_pre(&module)?)
            };
            let export = |name| -> Result<_> {
                let mut store = Store::new(&engine, 0);
                let instance = prepare(CALLS.as_bytes())?.instantiate(&mut store)?;
                Ok((instance.get_typed_func::<(u32, u32), u32>(&mut store, name)?, store))
            };
            let instances = |source: &[u8], is_called: bool, at_once: u32| -> Result<Work> {
                let (engine, prepared, mut alive) = (engine.clone(), prepare(source)?, Vec::new());
                Ok(Box::new(move |times| {
                    for _ in 0..times {
                        for _ in 0..at_once {
                            let mut store = Store::new(&engine, 0);
                            let instance = prepared.instantiate(&mut store).unwrap();
                            if is_called {
                                let func = instance.get_typed_func::<(u32, u32), u32>(&mut store, "in").unwrap();
                                assert_eq!(func.call(&mut store, (7, 0)).unwrap(), 7);
                            }
                            alive.push(store);
                        }
                        alive.clear();
                    }
                }))
            };

            let (func, mut store) = export("in")?;
            let call_in = move |times| (0..times).for_each(|n| _ = black_box(func.call(&mut store, (n, 1)).unwrap()));
            let (func, mut store) = export("out")?;
            let call_out = move |times| _ = func.call(&mut store, (times, 0)).unwrap();
            let plug_in = plug_in().into_bytes();
            let mut cases: Vec<(String, Work)> = vec![
                ("A typed call into Wasm".into(), Box::new(call_in)),
                ("A call out to the host".into(), Box::new(call_out)),
                ("A store and an instance with no memory".into(), instances(CALLS.as_bytes(), false, 1)?),
                ("The same for a plug-in".into(), instances(&plug_in, false, 1)?),
                ("The same, and one call".into(), instances(&plug_in, true, 1)?),
                (format!("{CROWD} of those at once"), instances(&plug_in, true, CROWD)?),
            ];
            for file in files {
                let name = file.rsplit('/').next().unwrap_or_default();
                cases.push((format!("A store and an instance of {name}"), instances(&std::fs::read(file)?, false, 1)?));
            }
            Ok(cases)
        }
    };
}

cases!(ours, stoker, |_| Linker::new());
cases!(theirs, wasmtime, Linker::new);

fn time(work: &mut Work, times: u32) -> Duration {
    let start = Instant::now();
    work(times);
    start.elapsed()
}

/// The median nanoseconds that each takes to do its work once.
fn compare(mut pair: [Work; 2]) -> [f64; 2] {
    pair.iter_mut().for_each(|work| work(3));
    let mut times = 1;
    while pair.iter_mut().map(|work| time(work, times)).max() < Some(ROUND) {
        times *= 2;
    }
    let rounds = if times == 1 { ROUNDS / 10 } else { ROUNDS };
    let mut rounds: Vec<_> = (0..rounds).map(|_| pair.each_mut().map(|work| time(work, times))).collect();
    [0, 1].map(|engine| {
        rounds.sort_by_key(|round| round[engine]);
        rounds[rounds.len() / 2][engine].as_nanos() as f64 / f64::from(times)
    })
}

fn main() -> Result<()> {
    let files: Vec<String> = std::env::args().skip(1).collect();
    println!("| What | Stoker, ns | Wasmtime, ns | Ratio |\n|---|--:|--:|--:|");
    let ours = ours(&files)?.into_iter().chain(components::ours()?);
    let theirs = theirs(&files)?.into_iter().chain(components::theirs()?);
    for ((name, ours), (_, theirs)) in ours.zip(theirs) {
        let [ours, theirs] = compare([ours, theirs]);
        println!("| {name} | {ours:.1} | {theirs:.1} | {:.2} |", ours / theirs);
    }
    Ok(())
}
