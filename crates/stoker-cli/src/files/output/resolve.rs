//! Where an output's path leads.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::{DEFAULT_PROFILE, earlier};
use crate::files::inputs::{self, FileId};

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

/// Where a file's path leads, unless a guest may have led it astray.
pub fn resolve(path: &Path, named_by: NamedBy) -> io::Result<Resolved> {
    let Route { place, links, ends_in_link } = follow(path, named_by)?;
    // A link to a folder, such as a build's, is most likely the user's own. If not, the user still chose the file's name.
    let is_harmless = |_: &Path| place.named_by == NamedBy::User && !ends_in_link && !earlier::is_foreign(&place.path);
    check_links(&links, &place.path, is_harmless)?;
    Ok(place)
}

/// The same for a folder, in which Stoker chooses the names. A link is trusted only if the module is reached through it too,
/// as with a `target` that is on another disk: the build has then written there already.
pub fn resolve_folder(path: &Path, module: &Path) -> io::Result<PathBuf> {
    let Route { place: Resolved { path: mut real, .. }, links, .. } =
        follow(&path.join(DEFAULT_PROFILE), NamedBy::Stoker)?;
    real.pop();
    let id = |path: &Path| path.symlink_metadata().ok().map(|file| FileId::new(&file));
    check_links(&links, &real, |link| module.ancestors().skip(1).filter_map(id).any(|it| Some(it) == id(link)))?;
    Ok(real)
}

fn check_links(links: &[PathBuf], real: &Path, is_harmless: impl Fn(&Path) -> bool) -> io::Result<()> {
    let leads_out = |link: &Path| inputs::is_in_guest_folder(link) && !inputs::is_in_guest_folder(real);
    match links.iter().find(|link| leads_out(link) && !is_harmless(link)) {
        Some(link) => Err(io::Error::other(format!(
            "the link {} leads out of the program's folders, and the program may have made it; if you mean {}, name that",
            link.display(),
            real.display()
        ))),
        None => Ok(()),
    }
}

struct Route {
    place: Resolved,
    /// Those that were followed.
    links: Vec<PathBuf>,
    ends_in_link: bool,
}

/// Follows links one at a time, because the last may dangle or stand for a descriptor, and any may be a guest's.
fn follow(path: &Path, mut named_by: NamedBy) -> io::Result<Route> {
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
    Ok(Route { place: Resolved { path: real, named_by, is_descriptor }, links, ends_in_link })
}
