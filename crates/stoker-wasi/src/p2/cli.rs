//! `wasi:cli`: arguments, the environment, the standard streams, and how a command starts and ends.

use stoker::component::{Instance, Resource, TypedFunc};
use stoker::{AsContext, Error, Result};

use super::bind::{Binder, wasi};
use super::io::file::{FileStream, Place};
use super::{DynInputStream, DynOutputStream};
use crate::WasiCtx;

const STDIN: usize = 0;
const STDOUT: usize = 1;
const STDERR: usize = 2;

/// A component's export `wasi:cli/run`, of any version 0.2.x.
#[derive(Clone, Copy)]
pub struct Command(TypedFunc<(), (Result<(), ()>,)>);

impl Command {
    /// Finds the export.
    ///
    /// # Errors
    ///
    /// If the instance lacks it, or it has the wrong type.
    pub fn new(store: &mut impl AsContext, instance: &Instance) -> Result<Self> {
        let interface = instance.get_export_index(&*store, None, wasi!("cli/run"));
        let run = interface.and_then(|interface| instance.get_export_index(&*store, Some(&interface), "run"));
        let run = run.ok_or_else(|| Error::host("the component is no command: it does not export wasi:cli/run@0.2"))?;
        Ok(Self(instance.get_typed_func(&*store, run)?))
    }

    /// Runs the program, and gives its own verdict.
    ///
    /// # Errors
    ///
    /// A trap, or a call of `exit`, whose status the error has.
    pub fn run(&self, store: &mut impl AsContext) -> Result<Result<(), ()>> {
        Ok(self.0.call(store, ())?.0)
    }
}

pub(super) fn define_process<T: 'static>(binder: &mut Binder<'_, T>) {
    let mut environment = binder.interface(wasi!("cli/environment"));
    environment.func("get-arguments", |ctx, ()| {
        ctx.args.iter().map(|arg| text(arg, "the argument", arg)).collect::<Result<Vec<_>>>()
    });
    environment
        .func("get-environment", |ctx, ()| ctx.environment.iter().map(|it| variable(it)).collect::<Result<Vec<_>>>());
    environment.func("initial-cwd", |ctx, ()| Ok(ctx.p2.options.initial_cwd.clone()));

    let mut exit = binder.interface(wasi!("cli/exit"));
    exit.procedure("exit", |_, (status,): (Result<(), ()>,)| Err(Error::exit(status.is_err().into())));
    exit.procedure("exit-with-code", |_, (status,): (u8,)| Err(Error::exit(status.into())));
}

/// An error shows only the name, since the value may be a secret.
fn variable(pair: &[u8]) -> Result<(String, String)> {
    let mut parts = pair.splitn(2, |&byte| byte == b'=');
    let (name, value) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    Ok((text(name, "the variable", name)?, text(value, "the value of", name)?))
}

/// A component takes only Unicode, and to replace a byte would give it the wrong name for a file.
pub(super) fn text(bytes: &[u8], what: &str, which: &[u8]) -> Result<String> {
    String::from_utf8(bytes.to_vec()).map_err(|_| {
        Error::host(format!("{what} \"{}\" is not UTF-8, so a component cannot take it", which.escape_ascii()))
    })
}

pub(super) fn define_stdio<T: 'static>(binder: &mut Binder<'_, T>) {
    binder.interface(wasi!("cli/stdin")).func("get-stdin", |ctx, ()| {
        let stream = standard(ctx, STDIN).map_or(DynInputStream::CLOSED, DynInputStream::of_file);
        Ok(ctx.table().push(stream)?)
    });
    binder.interface(wasi!("cli/stdout")).func("get-stdout", |ctx, ()| output(ctx, STDOUT));
    binder.interface(wasi!("cli/stderr")).func("get-stderr", |ctx, ()| output(ctx, STDERR));
}

fn standard(ctx: &WasiCtx, which: usize) -> Option<FileStream> {
    Some(FileStream { file: ctx.p2.stdio[which].upgrade()?, place: Place::Current })
}

fn output(ctx: &mut WasiCtx, which: usize) -> Result<Resource<DynOutputStream>> {
    let stream = standard(ctx, which).map_or(DynOutputStream::CLOSED, DynOutputStream::of_file);
    Ok(ctx.table().push(stream)?)
}

struct TerminalInput;
struct TerminalOutput;

pub(super) fn define_terminals<T: 'static>(binder: &mut Binder<'_, T>) {
    binder.interface(wasi!("cli/terminal-input")).resource::<TerminalInput>("terminal-input");
    binder.interface(wasi!("cli/terminal-output")).resource::<TerminalOutput>("terminal-output");
    let mut stdin = binder.interface(wasi!("cli/terminal-stdin"));
    stdin.func("get-terminal-stdin", |ctx, ()| terminal(ctx, STDIN, TerminalInput));
    let mut stdout = binder.interface(wasi!("cli/terminal-stdout"));
    stdout.func("get-terminal-stdout", |ctx, ()| terminal(ctx, STDOUT, TerminalOutput));
    let mut stderr = binder.interface(wasi!("cli/terminal-stderr"));
    stderr.func("get-terminal-stderr", |ctx, ()| terminal(ctx, STDERR, TerminalOutput));
}

fn terminal<R: Send + 'static>(ctx: &mut WasiCtx, which: usize, terminal: R) -> Result<Option<Resource<R>>> {
    let is_terminal = standard(ctx, which).is_some_and(|stream| stream.file.is_terminal());
    Ok(is_terminal.then(|| ctx.table().push(terminal)).transpose()?)
}
