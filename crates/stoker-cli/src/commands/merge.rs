//! `stoker merge`.

use std::path::PathBuf;

use crate::Status;
use crate::files::{inputs, output, saved};

#[derive(clap::Args)]
pub struct Args {
    /// Where to save the sum, which may be one of the profiles
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Profiles of one program, which measure the same things, or folders of them
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    modules: saved::Modules,
}

pub fn main(args: &Args) -> anyhow::Result<Status> {
    let output = output::open(&args.output)?;
    let (mut sum, profiles) = args.modules.sum(&args.files, true)?;
    // The sum may be saved far from the copies, so it names one where nothing else would do.
    let mut files = saved::Files::default();
    for info in &mut sum.modules {
        let kept = profiles.kept(info).next().inspect(|kept| inputs::add(kept));
        if let Some(kept) = kept.filter(|_| files.profiled_module(&info.path, info).is_err()) {
            info.path = std::path::absolute(kept)?;
        }
    }
    output.commit(|out| out.write_all(&sum.to_bytes()))?;
    Ok(0)
}
