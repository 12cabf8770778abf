//! What a program gets of the host: its arguments, variables, folders and streams.

use std::fs::File;

use anyhow::Context;
use stoker_wasi::{Cancellation, WasiCtx};

use super::Args;
use crate::flags::values::Dir;
use crate::flags::wasmtime::Settings;

pub fn context(args: &Args, wasmtime: &Settings, cancellation: Option<&Cancellation>) -> anyhow::Result<WasiCtx> {
    let mut wasi = WasiCtx::builder();
    let name = args.argv0.as_deref().or(args.module().file_name()).unwrap_or_default();
    wasi.arg(name).args(args.arguments()).deterministic(args.deterministic);

    if wasmtime.inherits_env {
        for (name, value) in std::env::vars_os() {
            wasi.env(name, value);
        }
    }
    for variable in &args.env {
        if let Some(value) = &variable.value {
            wasi.env(&variable.name, value);
        }
    }

    let cannot_open = |dir: &Dir| format!("cannot open the folder {}", dir.host.display());
    for dir in &args.dir {
        wasi.preopen(&dir.host, &dir.guest).with_context(|| cannot_open(dir))?;
    }
    for dir in &args.dir_ro {
        wasi.preopen_read_only(&dir.host, &dir.guest).with_context(|| cannot_open(dir))?;
    }

    let sink = || File::options().write(true).open("/dev/null").context("cannot open /dev/null");
    if wasmtime.no_stdin {
        wasi.stdin_bytes([]);
    }
    if wasmtime.no_stdout {
        wasi.stdout(sink()?);
    }
    if wasmtime.no_stderr {
        wasi.stderr(sink()?);
    }
    if let Some(cancellation) = cancellation {
        wasi.cancellation(cancellation);
    }
    Ok(wasi.build())
}
