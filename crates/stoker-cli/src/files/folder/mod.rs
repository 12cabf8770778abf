//! A folder of profiles, to which any number of runs may add at once.
//!
//! ```text
//! FOLDER/NAME-RANDOM.profile    one for each run
//! FOLDER/modules/HASH/NAME      a copy of each core module, since build tools replace and remove theirs
//! FOLDER/modules/stamps/STAMP   what a run found of a module's file, which spares later runs the work
//! ```
//!
//! Each file appears whole, and runs that write the same one write the same, so there is no lock. A profile appears after its modules.

mod save;
mod stamp;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use stoker_report::ModuleInfo;

pub use self::save::RunFolder;
use crate::terminal::{named, progress};

const EXTENSION: &str = "profile";
const MODULES: &str = "modules";

fn kept_path(folder: &Path, module: &ModuleInfo) -> PathBuf {
    let name = module.path.file_name().unwrap_or(OsStr::new("stdin"));
    folder.join(MODULES).join(hex::encode(&module.hash[..16])).join(name)
}

/// The profiles that a command line names, by themselves or by their folders.
pub struct Profiles {
    /// The folders of those that have been visited.
    folders: BTreeSet<PathBuf>,
}

impl Profiles {
    /// Calls `visit` with each profile.
    pub fn visit(paths: &[PathBuf], mut visit: impl FnMut(&Path) -> anyhow::Result<()>) -> anyhow::Result<Self> {
        let (mut folders, mut count) = (BTreeSet::new(), 0);
        let mut visit = |path: &Path| {
            count += 1;
            progress::show(format!("Reading profile {count}"));
            visit(path)
        };
        for path in paths {
            if path.is_dir() {
                folders.insert(path.clone());
                visit_folder(path, &mut visit)?;
            } else {
                folders.extend(path.parent().map(Path::to_owned));
                visit(path)?;
            }
        }
        Ok(Self { folders })
    }

    /// The copies of a module that were kept beside the profiles.
    pub fn kept(&self, module: &ModuleInfo) -> impl Iterator<Item = PathBuf> {
        self.folders.iter().map(|folder| kept_path(folder, module)).filter(|path| path.is_file())
    }
}

fn visit_folder(folder: &Path, visit: &mut impl FnMut(&Path) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let mut has_any = false;
    for entry in fs::read_dir(folder).with_context(named(folder))? {
        let path = entry.with_context(named(folder))?.path();
        // An archive from a Mac has a hidden `._NAME` beside each file.
        let is_hidden = path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"."));
        if path.extension().is_some_and(|it| it == EXTENSION) && !is_hidden && path.is_file() {
            has_any = true;
            visit(&path)?;
        }
    }
    ensure!(has_any, "the folder {} has no profiles; `stoker profile -o FOLDER/` saves them", folder.display());
    Ok(())
}
