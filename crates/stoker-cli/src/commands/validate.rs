//! `stoker validate`.

use std::path::PathBuf;

use anyhow::Context;
use stoker::{Engine, Module};

use crate::terminal::{self, named};
use crate::{FAILURE, Status};

#[derive(clap::Args)]
pub struct Args {
    /// Modules, in the binary or the text format
    #[arg(required = true, value_name = "MODULE")]
    modules: Vec<PathBuf>,
}

pub fn main(args: &Args) -> Status {
    let engine = Engine::default();
    let mut status = 0;
    for path in &args.modules {
        if let Err(error) = Module::from_file(&engine, path).with_context(named(path)) {
            terminal::error(&error);
            status = FAILURE;
        }
    }
    status
}
