//! What a program gets of the host: its arguments, variables, folders, streams and network.

use std::fs::File;

use anyhow::Context;
use stoker_wasi::{Cancellation, WasiCtx, WasiCtxBuilder};
use stoker_wasi_http::HttpCtx;

use super::Args;
use crate::flags::http;
use crate::flags::values::{Dir, Variable};
use crate::flags::wasmtime::Settings;

/// The data of a program's store.
pub struct Host {
    pub wasi: WasiCtx,
    pub http: HttpCtx,
}

impl Host {
    pub fn wasi(&mut self) -> &mut WasiCtx {
        &mut self.wasi
    }

    /// Only core modules have threads, and they have no HTTP.
    pub fn for_thread(wasi: WasiCtx) -> Self {
        Self { wasi, http: HttpCtx::default() }
    }
}

pub fn context(args: &Args, wasmtime: &Settings, cancellation: Option<&Cancellation>) -> anyhow::Result<Host> {
    let mut wasi = builder(wasmtime, &args.env, &args.dir, &args.dir_ro, args.deterministic)?;
    let name = args.argv0.as_deref().or(args.module().file_name()).unwrap_or_default();
    wasi.arg(name).args(args.arguments());
    if let Some(cancellation) = cancellation {
        wasi.cancellation(cancellation);
    }
    Ok(Host { wasi: wasi.build(), http: HttpCtx::new(&http::options(wasmtime)) })
}

/// All but the arguments and the cancellation. A server clones it for each request.
pub fn builder(
    wasmtime: &Settings,
    env: &[Variable],
    dirs: &[Dir],
    read_only_dirs: &[Dir],
    deterministic: bool,
) -> anyhow::Result<WasiCtxBuilder> {
    let mut wasi = WasiCtx::builder();
    wasmtime.apply_to_wasi(wasi.deterministic(deterministic), deterministic)?;

    if wasmtime.inherits_env {
        for (name, value) in std::env::vars_os() {
            wasi.env(name, value);
        }
    }
    for variable in env {
        if let Some(value) = &variable.value {
            wasi.env(&variable.name, value);
        }
    }

    let cannot_open = |dir: &Dir| format!("cannot open the folder {}", dir.host.display());
    for dir in dirs {
        wasi.preopen(&dir.host, &dir.guest).with_context(|| cannot_open(dir))?;
    }
    for dir in read_only_dirs {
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
    Ok(wasi)
}
