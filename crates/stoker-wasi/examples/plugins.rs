//! A host for plug-ins that filter text. Each run has limits of its own, and a plug-in that misbehaves costs only an error.
//!
//! ```sh
//! cargo run --example plugins
//! ```

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use stoker::{Caller, Config, Engine, Error, Extern, Linker, Module, Result, Store};
use stoker_wasi::{Capture, WasiCtx};

/// What every plug-in here begins with. Real ones would be compiled for `wasm32-wasip1`, and loaded with `Module::from_file`.
const PRELUDE: &str = r#"
    (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
    (import "host" "log" (func $log (param i32 i32)))
    (memory (export "memory") 1)"#;

const SHOUT: &str = r#"
    (data (i32.const 0) "\20\00\00\00\00\10\00\00shouting")
    (func (export "_start") (local $at i32) (local $byte i32)
        (call $log (i32.const 8) (i32.const 8))
        (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 4)))
        (loop $next
            (local.set $byte (i32.load8_u offset=32 (local.get $at)))
            (if (i32.lt_u (i32.sub (local.get $byte) (i32.const 97)) (i32.const 26))
                (then (i32.store8 offset=32 (local.get $at) (i32.sub (local.get $byte) (i32.const 32)))))
            (br_if $next (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 1))) (i32.load (i32.const 4)))))
        (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 4))))"#;

const HANG: &str = r#"(func (export "_start") (loop (br 0)))"#;
const HOARD: &str =
    r#"(func (export "_start") (loop (br_if 0 (i32.gt_s (memory.grow (i32.const 1)) (i32.const 0)))) unreachable)"#;
const STRAY: &str = r#"(func (export "_start") (call $log (i32.const 65530) (i32.const 100)))"#;

/// What the host keeps for one run.
struct State {
    wasi: WasiCtx,
    log: Vec<String>,
}

/// The host's own function for plug-ins. A guest's pointer and length are checked like any other input.
fn log(mut caller: Caller<'_, State>, address: u32, len: u32) -> Result<()> {
    let memory = caller.get_export("memory").and_then(Extern::into_memory).ok_or_else(|| Error::host("no memory"))?;
    let mut text = vec![0; len.min(1024) as usize];
    memory.read(&caller, address as usize, &mut text)?;
    caller.data_mut().log.push(String::from_utf8_lossy(&text).into());
    Ok(())
}

struct Host {
    engine: Engine,
    linker: Linker<State>,
}

impl Host {
    fn new() -> Self {
        let mut linker = Linker::new();
        stoker_wasi::add_to_linker(linker.func_wrap("host", "log", log), |state: &mut State| &mut state.wasi);
        Self { engine: Engine::new(Config::new().interruptible(true).max_memory(1 << 20)), linker }
    }

    /// Gives a plug-in some text, and returns what it wrote and what it logged.
    fn filter(&self, plug_in: &str, text: &str, patience: Duration) -> Result<(String, Vec<String>)> {
        let module = Module::new(&self.engine, format!("{PRELUDE} {plug_in}"))?;
        let output = Capture::new(1 << 20);
        let wasi = WasiCtx::builder().stdin_bytes(text).capture_stdout(&output).capture_stderr(&output).build();
        let mut store = Store::new(&self.engine, State { wasi, log: Vec::new() });

        // The watchdog ends when `_running` is dropped.
        let ((_running, ended), handle) = (mpsc::channel::<()>(), store.interrupt_handle()?);
        thread::spawn(move || {
            if ended.recv_timeout(patience) == Err(RecvTimeoutError::Timeout) {
                handle.interrupt();
            }
        });

        let instance = self.linker.instantiate(&mut store, &module)?;
        match instance.get_typed_func::<(), ()>(&mut store, "_start")?.call(&mut store, ()) {
            Err(error) if error.exit_status() != Some(0) => Err(error),
            _ => Ok((String::from_utf8_lossy(&output.take()).into(), store.into_data().log)),
        }
    }
}

fn main() {
    let host = Host::new();
    for (name, plug_in) in [("hang", HANG), ("hoard", HOARD), ("stray", STRAY), ("shout", SHOUT)] {
        match host.filter(plug_in, "hello, world", Duration::from_millis(200)) {
            Ok((text, log)) => println!("{name} wrote {text:?}, and logged {log:?}"),
            Err(error) => println!("{name} failed: {error}"),
        }
    }
}

#[test]
fn a_good_plug_in_runs_after_bad_ones() {
    let (host, ample) = (Host::new(), Duration::from_secs(600));
    assert_eq!(host.filter(HANG, "", Duration::from_millis(10)).unwrap_err().trap(), Some(stoker::Trap::Interrupted));
    assert_eq!(host.filter(HOARD, "", ample).unwrap_err().trap(), Some(stoker::Trap::Unreachable));
    assert!(host.filter(STRAY, "", ample).unwrap_err().to_string().contains("outside a memory"));
    assert_eq!(host.filter(SHOUT, "a, z!", ample).unwrap(), ("A, Z!".into(), vec!["shouting".into()]));
    main();
}
