//! Choosing where a module's lines come from.

use base64::prelude::{BASE64_STANDARD, Engine};
use stoker_module::Module;
use stoker_module::dwarf::DebugFile;
use stoker_module::side::{DEBUG_FILE, SOURCE_MAP};

use super::SourceFiles;
use super::dwarf::{Dwarf, Sections};
use super::go::Go;
use super::line_table::LineTable;
use super::side_files::{Problem, SideFile, SideFiles, module_name};
use super::source_map::SourceMap;

const LOSS: &str = "its source lines are missing";

pub(super) struct Table<'a> {
    /// What a note calls the file that holds it.
    pub holder: String,
    pub kind: Kind<'a>,
}

pub(super) enum Kind<'a> {
    Dwarf(Box<Dwarf<'a>>),
    SourceMap(SourceMap<'a>),
    Go(Box<Go<'a>>),
}

impl<'a> Table<'a> {
    /// The first that a module has of a debug file, its own DWARF, a source map and Go's table. One that cannot be used
    /// leaves a note with the side files.
    pub(super) fn find(side_files: &mut SideFiles<'a, '_>) -> Option<Self> {
        let module = side_files.module;
        let dwarf = linked(side_files, DEBUG_FILE, "the debug file", debug_file).or_else(|| own_dwarf(side_files));
        // A tool that wrote a source map may have left DWARF behind that describes nothing.
        if dwarf.as_ref().is_some_and(|dwarf| module.side_url(SOURCE_MAP).is_none() || dwarf.has_lines(module)) {
            return dwarf;
        }
        let go = || Some(Self { holder: module_name(module), kind: Kind::Go(Go::new(module)?.into()) });
        linked(side_files, SOURCE_MAP, "the source map", source_map).or_else(go).or(dwarf)
    }

    fn has_lines(&self, module: &Module) -> bool {
        module.defined_functions().any(|function| self.rows(function).next().is_some())
    }
}

impl<'a> std::ops::Deref for Table<'a> {
    type Target = dyn LineTable<'a> + 'a;

    fn deref(&self) -> &Self::Target {
        match &self.kind {
            Kind::Dwarf(dwarf) => &**dwarf,
            Kind::SourceMap(map) => map,
            Kind::Go(go) => &**go,
        }
    }
}

fn own_dwarf<'a>(side_files: &mut SideFiles<'a, '_>) -> Option<Table<'a>> {
    let module = side_files.module;
    let (sections, holder) = (module.dwarf()?, module_name(module));
    if !module.fits(&sections) {
        side_files.note(&format!("the DWARF in {holder}"), &Problem::Outdated, LOSS);
        return None;
    }
    Some(Table { holder, kind: Kind::Dwarf(Dwarf::new(module, sections, side_files).into()) })
}

/// The table at the URL in a section, if there is one. `read` is given that, and may improve on the name for a note.
fn linked<'a>(
    side_files: &mut SideFiles<'a, '_>,
    section: &str,
    what: &str,
    read: fn(&mut SideFiles<'a, '_>, &str, &mut String) -> Result<Kind<'a>, Problem>,
) -> Option<Table<'a>> {
    let url = side_files.module.side_url(section)?;
    if url.is_empty() {
        side_files.note(
            &format!("the section {section} of {}", module_name(side_files.module)),
            &Problem::Damaged,
            LOSS,
        );
        return None;
    }
    let mut holder = url.into();
    let table = read(side_files, url, &mut holder).and_then(|kind| {
        let table = Table { holder: holder.clone(), kind };
        if table.has_lines(side_files.module) {
            return Ok(table);
        }
        Err(if table.take_damage().is_some() { Problem::Damaged } else { Problem::Empty })
    });
    table.inspect_err(|problem| side_files.note(&format!("{what} {holder}"), problem, LOSS)).ok()
}

fn open<'a>(side_files: &mut SideFiles<'a, '_>, url: &str, name: &mut String) -> Result<SideFile<'a>, Problem> {
    side_files.open(url, side_files.module.side_paths(url)).inspect(|file| *name = side_files.name(file))
}

fn debug_file<'a>(side_files: &mut SideFiles<'a, '_>, url: &str, name: &mut String) -> Result<Kind<'a>, Problem> {
    let sections = debug_sections(side_files, url, name)?;
    Ok(Kind::Dwarf(Dwarf::new(side_files.module, sections, side_files).into()))
}

/// The DWARF in a module's debug file, with the current folder as the root.
pub(super) fn debug_file_here(module: &Module) -> Option<Sections<'_>> {
    let url = module.side_url(DEBUG_FILE)?;
    debug_sections(&mut SideFiles::new(module, &SourceFiles::here()), url, &mut String::new()).ok()
}

fn debug_sections<'a>(
    side_files: &mut SideFiles<'a, '_>,
    url: &str,
    name: &mut String,
) -> Result<Sections<'a>, Problem> {
    let file = DebugFile::parse(open(side_files, url, name)?.bytes).ok_or(Problem::Damaged)?;
    let sections = file.dwarf().ok_or(Problem::Unreadable("it has no DWARF".into()))?;
    if !file.is_of(side_files.module) {
        return Err(Problem::Foreign);
    }
    if !side_files.module.fits(&sections) {
        return Err(Problem::Outdated);
    }
    Ok(sections)
}

fn source_map<'a>(side_files: &mut SideFiles<'a, '_>, url: &str, name: &mut String) -> Result<Kind<'a>, Problem> {
    let (module, sources) = (side_files.module, side_files.sources);
    let map = if let Some(data) = url.strip_prefix("data:") {
        *name = format!("in {}", module_name(module));
        let json = data.split_once(";base64,").and_then(|(_, text)| BASE64_STANDARD.decode(text).ok());
        SourceMap::new(module, &json.ok_or(Problem::Damaged)?, module.path().unwrap_or("".as_ref()), sources)
    } else {
        let file = open(side_files, url, name)?;
        SourceMap::new(module, file.bytes, &file.path, sources)
    };
    map.map(Kind::SourceMap)
}
