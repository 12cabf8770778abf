//! A program that is a component: linking it to WASI 0.2, and calling it.

use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use stoker::component::{Component, ComponentExportIndex, Linker, Val};
use stoker::{Error, Store};
use stoker_wasi::p2;

use super::wasi::Host;
use super::{Args, UnknownImports};
use crate::files::module;
use crate::flags::wasmtime::Settings;

/// Each stands for any 0.2.x.
const COMMAND: &str = "wasi:cli/run@0.2.0";
const HANDLER: &str = "wasi:http/incoming-handler@0.2.0";

pub struct Plan {
    pub component: Component,
    path: PathBuf,
    /// The export that `--invoke` names, and its arguments.
    call: Option<(ComponentExportIndex, Vec<Val>)>,
    has_wasi: bool,
    traps_unknown_imports: bool,
}

impl Plan {
    pub fn new(args: &Args, wasmtime: &Settings, component: Component) -> anyhow::Result<Self> {
        ensure!(
            args.preload.is_empty(),
            "--preload is for core modules; compose components into one first, as `wac plug` does"
        );
        ensure!(
            args.unknown_imports != Some(UnknownImports::Default) && !wasmtime.defaults_unknown_imports,
            "a component's imports have no default values; use --unknown-imports trap"
        );
        let call = match &args.invoke {
            Some(text) => Some(parse_call(&component, text)?),
            None => check_command(&component).map(|()| None)?,
        };
        Ok(Self {
            component,
            path: args.module().into(),
            call,
            has_wasi: !wasmtime.no_wasi,
            traps_unknown_imports: args.unknown_imports == Some(UnknownImports::Trap) || wasmtime.traps_unknown_imports,
        })
    }

    /// Instantiates the component, and runs it as a command or calls the export.
    pub fn run(&self, store: &mut Store<Host>) -> anyhow::Result<Option<Val>> {
        self.call(store).with_context(|| module::name(&self.path))
    }

    fn call(&self, store: &mut Store<Host>) -> stoker::Result<Option<Val>> {
        let instance = self.linker()?.instantiate(store, &self.component)?;
        match &self.call {
            Some((export, arguments)) => {
                let func = instance.get_func(store, export).expect("the call was parsed as one of a function");
                func.call(store, arguments)
            }
            None => match p2::Command::new(store, &instance)?.run(store)? {
                Ok(()) => Ok(None),
                Err(()) => Err(Error::exit(1)),
            },
        }
    }

    fn linker(&self) -> stoker::Result<Linker<Host>> {
        let mut linker = Linker::new();
        if self.has_wasi {
            p2::add_to_linker(&mut linker, Host::wasi)?;
            stoker_wasi_http::add_to_linker(&mut linker, |host| (&mut host.wasi, &mut host.http))?;
        }
        if self.traps_unknown_imports {
            linker.define_unknown_imports_as_traps(&self.component);
        }
        Ok(linker)
    }
}

fn parse_call(component: &Component, text: &str) -> anyhow::Result<(ComponentExportIndex, Vec<Val>)> {
    // As text, since the engine's own errors are taken for faults of the component.
    component.parse_call(text).map_err(|error| anyhow!("--invoke: {error}"))
}

fn check_command(component: &Component) -> anyhow::Result<()> {
    let exports = |name| component.get_export_index(None, name);
    let advice = match exports(HANDLER).is_some() {
        true => "it handles HTTP requests, so use `stoker serve`",
        false => "call one of its functions, as in --invoke 'greet(\"you\")'",
    };
    let run = exports(COMMAND).and_then(|command| component.get_export_index(Some(&command), "run"));
    ensure!(run.is_some(), "it is no command, as it does not export wasi:cli/run at 0.2; {advice}");
    Ok(())
}
