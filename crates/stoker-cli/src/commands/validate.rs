//! `stoker validate`.

use std::path::PathBuf;

use stoker::Engine;

use crate::files::module;
use crate::{FAILURE, Status, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// Modules or components, in the binary or the text format, or - for standard input
    #[arg(required = true, value_name = "MODULE")]
    modules: Vec<PathBuf>,
}

pub fn main(args: &Args) -> Status {
    let engine = Engine::default();
    let mut status = 0;
    for path in &args.modules {
        if let Err(error) = module::load(&engine, path) {
            terminal::error(&error);
            status = FAILURE;
        }
    }
    status
}
