//! Split DWARF. The module keeps each unit's line table, in a **skeleton**. The rest of the unit, with its functions and inlined
//! calls, is in a `.dwo` of its own, or with all the others in a `.dwp`.

use std::path::PathBuf;

use gimli::{DwarfPackage, DwoId, UnitRef};
use stoker_module::dwarf::{DebugFile, Reader};

use super::Sections;
use super::units::Units;
use crate::source::side_files::{Problem, SideFiles};

const LOSS: &str = "inlined functions are not told from their callers";

/// Finds the rest of each unit that is only a skeleton.
pub(super) fn complete<'a>(units: &mut Units<'a>, side_files: &mut SideFiles<'a, '_>) {
    let skeletons = units.skeletons();
    if skeletons.is_empty() {
        return;
    }
    let package = package(side_files);
    let mut failures = Vec::new();
    for (index, id) in skeletons {
        let packaged = package.as_ref().map(|(name, package)| {
            let sections = match package.as_ref().map(|package| package.find_cu(id, &units.dwarf)) {
                Some(Ok(found)) => found.ok_or(Problem::Foreign),
                _ => Err(Problem::Damaged),
            };
            sections.and_then(|sections| units.complete(index, sections)).map_err(|problem| (name.clone(), problem))
        });
        if !matches!(packaged, Some(Ok(())))
            && let Err(failure) = from_object(units, index, id, side_files)
        {
            failures.push(packaged.and_then(Result::err).unwrap_or(failure));
        }
    }
    failures.dedup_by(|a, b| a.0 == b.0);
    if let Some((name, problem)) = failures.first() {
        let others = if failures.len() > 1 { format!(" (the first of {})", failures.len()) } else { String::new() };
        side_files.note(&format!("the split DWARF {name}{others}"), problem, LOSS);
    }
}

/// The name of the `.dwp`, if there is one, and its contents unless they are damaged.
fn package<'a>(side_files: &mut SideFiles<'a, '_>) -> Option<(String, Option<DwarfPackage<Reader<'a>>>)> {
    let paths =
        side_files.owners().into_iter().flat_map(|path| [path.with_added_extension("dwp"), path.with_extension("dwp")]);
    let file = side_files.open(".dwp", paths.collect()).ok()?;
    Some((side_files.name(&file), DebugFile::parse(file.bytes).and_then(|file| file.package())))
}

fn from_object<'a>(
    units: &mut Units<'a>,
    index: usize,
    id: DwoId,
    side_files: &mut SideFiles<'a, '_>,
) -> Result<(), (String, Problem)> {
    let (name, path) = object_path(units.skeleton(index)).unwrap_or_default();
    let paths = [path].into_iter().chain(side_files.module.side_paths(&name)).collect();
    let file = side_files.open(&format!("{:x}.dwo", id.0), paths).map_err(|problem| (name, problem))?;
    let sections = DebugFile::parse(file.bytes).and_then(|file| file.split_dwarf()).ok_or(Problem::Damaged);
    let completed = sections.and_then(|mut sections: Sections<'a>| {
        sections.make_dwo(&units.dwarf);
        units.complete(index, sections)
    });
    completed.map_err(|problem| (side_files.name(&file), problem))
}

/// What a skeleton calls its `.dwo`, and where the compiler wrote that.
fn object_path(skeleton: UnitRef<'_, Reader<'_>>) -> Option<(String, PathBuf)> {
    let name = skeleton.attr_string(skeleton.dwo_name().ok()??).ok()?.to_string_lossy();
    let folder = skeleton.comp_dir.map(|folder| folder.to_string_lossy()).unwrap_or_default();
    Some((name.to_string(), PathBuf::from(&*folder).join(&*name)))
}
