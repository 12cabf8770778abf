//! Published packages: fetched with the user's own `npm` and `pip`, checked, and kept unpacked.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use serde::Deserialize;
use sha2::{Digest, Sha256};

#[derive(Deserialize)]
pub struct Package {
    #[serde(flatten)]
    source: Source,
    /// Of the archive.
    sha256: String,
}

/// A name and an exact version, as the registry's client takes them.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Source {
    Npm(String),
    Pypi(String),
}

impl Package {
    /// Its folder under `store`. Nothing in a package is installed or run on the host.
    pub fn unpacked(&self, store: &Path) -> anyhow::Result<PathBuf> {
        let folder = store.join(&self.sha256);
        if !folder.is_dir() {
            let (Source::Npm(name) | Source::Pypi(name)) = &self.source;
            eprintln!("Fetching {name} into {}", store.display());
            self.fetch(store, &folder).with_context(|| format!("cannot fetch {name}"))?;
        }
        Ok(folder)
    }

    fn fetch(&self, store: &Path, folder: &Path) -> anyhow::Result<()> {
        let (download, name, unpack) = match &self.source {
            Source::Npm(name) => ("npm pack --loglevel=error --ignore-scripts", name, "tar --no-same-owner -xzf"),
            Source::Pypi(name) => (
                "python3 -m pip download --quiet --no-deps --only-binary :all: --ignore-requires-python",
                name,
                "python3 -m zipfile --extract",
            ),
        };
        fs::create_dir_all(store)?;
        let (downloads, contents) = (tempfile::tempdir_in(store)?, tempfile::tempdir_in(store)?);
        succeed(command(download).arg(name).current_dir(&downloads))?;
        let archive = fs::read_dir(&downloads)?.next().context("nothing was downloaded")??.path();
        let found = sha256(&archive)?;
        ensure!(found == self.sha256, "its SHA-256 is {found}, and should be {}", self.sha256);

        let destination = matches!(self.source, Source::Pypi(_)).then_some(".");
        succeed(command(unpack).arg(&archive).args(destination).current_dir(&contents))?;
        // So a folder with this name is always whole.
        Ok(fs::rename(&contents, folder)?)
    }
}

fn command(line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words);
    command
}

/// Runs a tool, showing only its complaints.
pub fn succeed(command: &mut Command) -> anyhow::Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.stdout(Stdio::null()).status().with_context(|| format!("cannot run {program}"))?;
    ensure!(status.success(), "{program} ended with {status}");
    Ok(())
}

/// It reads in pieces, since Linux counts this process's peak memory towards that of each child.
pub fn sha256(path: &Path) -> io::Result<String> {
    let mut hasher = Sha256::new();
    io::copy(&mut File::open(path)?, &mut hasher)?;
    Ok(hex::encode(hasher.finalize()))
}
