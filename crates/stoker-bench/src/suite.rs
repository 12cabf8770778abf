//! The jobs: what a folder's `jobs.toml` says of them, and laying one out to be run.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, bail};
use serde::Deserialize;

use crate::packages::{Package, succeed};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suite {
    #[serde(rename = "job")]
    pub jobs: Vec<Job>,
    #[serde(rename = "package", default)]
    packages: BTreeMap<String, Package>,
    #[serde(skip)]
    folder: PathBuf,
}

/// A WASI command. It runs in a copy of the suite's `inputs`, which is preopened as `.`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Job {
    pub name: String,
    pub group: String,
    /// The program, as `PACKAGE/PATH`.
    module: Option<String>,
    /// Or its text, by a path from the suite's folder.
    wat: Option<PathBuf>,
    #[serde(default)]
    pub args: Vec<String>,
    /// More inputs: the name of each, and its `PACKAGE/PATH`.
    #[serde(default)]
    copy: BTreeMap<String, String>,
    pub stdin: Option<PathBuf>,
    #[serde(default)]
    pub exit: i32,
    /// The file to check, if not standard output.
    pub result: Option<PathBuf>,
    /// The first 16 digits of the result's SHA-256. The default suits a program that prints nothing and checks itself.
    #[serde(default = "sha256_of_nothing")]
    pub sha256: String,
    /// In seconds, for a job on which some peers are very slow.
    pub timeout: Option<u32>,
    /// Whether to time Wasmer's LLVM. It takes too long to compile the largest modules, loses the files that a guest writes,
    /// and prints a line of its own after a module that has no imports.
    #[serde(default)]
    pub llvm: bool,
}

fn sha256_of_nothing() -> String {
    "e3b0c44298fc1c14".into()
}

impl Suite {
    pub fn read(folder: &Path) -> anyhow::Result<Self> {
        let path = folder.join("jobs.toml");
        let read = || anyhow::Ok(toml::from_str(&fs::read_to_string(&path)?)?);
        Ok(Self { folder: folder.into(), ..read().with_context(|| path.display().to_string())? })
    }

    /// Makes the folder `work` for a job, fetching into `store` what is not yet there. Returns the job's module.
    pub fn lay_out(&self, job: &Job, store: &Path, work: &Path) -> anyhow::Result<PathBuf> {
        let packaged = |path: &str| {
            let (name, path) = path.split_once('/').with_context(|| format!("`{path}` is not PACKAGE/PATH"))?;
            let package = self.packages.get(name).with_context(|| format!("there is no package `{name}`"))?;
            anyhow::Ok(package.unpacked(store)?.join(path))
        };
        let copy =
            |from: &Path, to: &Path| succeed(Command::new("cp").args(["-R", "--no-preserve=mode"]).args([from, to]));
        copy(&self.folder.join("inputs"), work)?;
        for (name, source) in &job.copy {
            copy(&packaged(source)?, &work.join(name))?;
        }
        match (&job.module, &job.wat) {
            (Some(module), None) => packaged(module),
            (None, Some(wat)) => {
                let module = work.join("main.wasm");
                fs::write(&module, wat::parse_file(self.folder.join(wat))?)?;
                Ok(module)
            }
            _ => bail!("a job has either `module` or `wat`"),
        }
    }
}

/// Keeps the items whose name or group is wanted, or all if none is.
pub fn select<T>(items: &mut Vec<T>, wanted: &[String], names: fn(&T) -> [&String; 2]) -> anyhow::Result<()> {
    if let Some(unknown) = wanted.iter().find(|word| !items.iter().any(|item| names(item).contains(word))) {
        bail!("there is no job or group `{unknown}`");
    }
    items.retain(|item| wanted.is_empty() || names(item).iter().any(|name| wanted.contains(name)));
    Ok(())
}
