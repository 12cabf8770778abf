//! Where an output's path leads.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::{DEFAULT_PROFILE, earlier};
use crate::files::inputs;

/// The most links that Linux follows in one path.
const MAX_LINKS: usize = 40;

/// Who chose the last part of a path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NamedBy {
    /// A link, a pipe or a device there is what the user meant.
    User,
    /// Anyone could have foreseen the name, and left a link or a pipe there. Whatever it is, it is replaced.
    Stoker,
}

#[derive(Debug)]
pub struct Resolved {
    /// It is absolute, and no folder in it is a link. The file need not exist.
    pub path: PathBuf,
    pub named_by: NamedBy,
    /// Whether it stands for one of this process's descriptors, as `/dev/stdout` does.
    pub is_descriptor: bool,
}

/// Follows links one at a time, because the last may dangle or stand for a descriptor, and any may be a guest's.
pub fn resolve(path: &Path, mut named_by: NamedBy) -> io::Result<Resolved> {
    // `Path` overlooks a final `/` or `/.`, which would make a file of what was meant as a folder.
    if !path.file_name().is_some_and(|name| path.as_os_str().as_bytes().ends_with(name.as_bytes())) {
        return Err(ErrorKind::IsADirectory.into());
    }
    let descriptors = fs::canonicalize("/proc/self/fd").ok();
    let mut real = if path.is_absolute() { PathBuf::new() } else { env::current_dir()? };
    let mut parts: Vec<OsString> = path.iter().rev().map(OsStr::to_owned).collect();
    let (mut links, mut is_descriptor, mut ends_in_link) = (Vec::new(), false, false);
    while let Some(part) = parts.pop() {
        if part == ".." {
            real.pop();
            continue;
        }
        if part != "." {
            real.push(&part);
        }
        if parts.is_empty() {
            is_descriptor = real.parent() == descriptors.as_deref();
            if part == DEFAULT_PROFILE {
                named_by = NamedBy::Stoker;
            }
            if is_descriptor || named_by == NamedBy::Stoker {
                break;
            }
        }
        if let Ok(target) = real.read_link() {
            if links.len() == MAX_LINKS {
                return Err(rustix::io::Errno::LOOP.into());
            }
            ends_in_link |= parts.is_empty();
            links.push(real.clone());
            real.pop();
            parts.extend(target.iter().rev().map(OsStr::to_owned));
        }
    }

    // A link to a folder, such as a build's, is most likely the user's own. If not, the user still chose the file's name.
    let is_harmless = || named_by == NamedBy::User && !ends_in_link && !earlier::is_foreign(&real);
    match links.iter().find(|link| inputs::is_in_guest_folder(link)) {
        Some(link) if !inputs::is_in_guest_folder(&real) && !is_harmless() => Err(io::Error::other(format!(
            "the link {} leads out of the program's folders, and the program may have made it; if you mean {}, name that",
            link.display(),
            real.display()
        ))),
        _ => Ok(Resolved { path: real, named_by, is_descriptor }),
    }
}
