//! The profile file: a header, then numbered sections, each one value in postcard's encoding.
//!
//! A reader skips the sections that it does not know, so new kinds of count need no new version.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::wire::Append;
use super::{ModuleInfo, Profile, Run};

/// The first byte keeps the file from passing for text.
const MAGIC: &[u8; 16] = b"\x89stoker-profile\n";
const VERSION: u32 = 1;
/// The magic, the version, the length of the body and its hash.
const HEADER_SIZE: usize = MAGIC.len() + 4 + 8 + blake3::OUT_LEN;

/// The numbers of the sections.
#[derive(Clone, Copy, Debug)]
enum Section {
    Run = 1,
    Modules = 2,
    Mnemonics = 3,
    Functions = 4,
    Names = 5,
    Stacks = 6,
    Casts = 7,
    Endings = 8,
    Sources = 9,
    Part = 10,
    Time = 11,
    Allocations = 12,
    Uncounted = 13,
    Component = 14,
}

/// Why a profile was refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The file could not be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It holds nothing.
    #[error("the file is empty, so it is not a Stoker profile")]
    Empty,
    /// It is some other kind of file.
    #[error("not a Stoker profile")]
    Foreign,
    /// It is a program, where the profile of one was expected.
    #[error("a WebAssembly module, not a Stoker profile; `stoker profile` runs a module and saves its profile")]
    Module,
    /// It is in a later version of the format.
    #[error("the profile is from a newer Stoker: its format is version {0}, and this one reads version {VERSION}")]
    Newer(u32),
    /// Its end is missing.
    #[error("the profile is truncated: it ends after {0} bytes")]
    Truncated(usize),
    /// It has been altered, or was written wrongly.
    #[error("the profile is damaged: {0}")]
    Damaged(String),
}

impl Profile {
    /// The contents of this profile's file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut file = vec![0; HEADER_SIZE];
        append(&mut file, Section::Run, &self.run);
        append(&mut file, Section::Modules, &self.modules);
        append(&mut file, Section::Mnemonics, &self.mnemonics);
        append(&mut file, Section::Functions, &self.functions);
        append(&mut file, Section::Names, &self.callee_names);
        if let Some(stacks) = &self.stacks {
            append(&mut file, Section::Stacks, stacks);
        }
        if !self.casts.is_empty() {
            append(&mut file, Section::Casts, &self.casts);
        }
        if !self.run.merged_endings.is_empty() || self.run.idle != 0 {
            append(&mut file, Section::Endings, &(&self.run.merged_endings, self.run.idle));
        }
        if !self.source_hashes.is_empty() {
            append(&mut file, Section::Sources, &self.source_hashes);
        }
        if let Some(pattern) = &self.run.only {
            append(&mut file, Section::Part, pattern);
        }
        if let Some(time) = &self.time {
            append(&mut file, Section::Time, time);
        }
        if let Some(allocations) = &self.allocations {
            append(&mut file, Section::Allocations, allocations);
        }
        if !self.is_counted {
            append(&mut file, Section::Uncounted, &());
        }
        let core_names: Vec<_> = self.modules.iter().map(|module| &module.name_in_component).collect();
        if core_names.iter().any(|name| name.is_some()) {
            append(&mut file, Section::Component, &core_names);
        }
        let (header, body) = file.split_at_mut(HEADER_SIZE);
        let (length, hash) = (body.len() as u64, blake3::hash(body));
        header.copy_from_slice(&[&MAGIC[..], &VERSION.to_le_bytes(), &length.to_le_bytes(), hash.as_bytes()].concat());
        file
    }

    /// Decodes and checks the contents of a file.
    pub fn from_bytes(file: &[u8]) -> Result<Self, ReadError> {
        let (length, hash) = header(file)?;
        let body = &file[HEADER_SIZE..];
        if (body.len() as u64) < length {
            return Err(ReadError::Truncated(file.len()));
        }
        ensure(body.len() as u64 == length, "other data follows its end")?;
        ensure(blake3::hash(body) == hash, "its checksum does not match")?;

        let sections = Sections::split(body)?;
        let (merged_endings, idle) = sections.optional(Section::Endings)?.unwrap_or_default();
        let profile = Self {
            run: Run {
                merged_endings,
                idle,
                only: sections.optional(Section::Part)?,
                ..sections.required(Section::Run)?
            },
            modules: sections.modules()?,
            mnemonics: sections.required(Section::Mnemonics)?,
            functions: sections.required(Section::Functions)?,
            callee_names: sections.required(Section::Names)?,
            stacks: sections.optional(Section::Stacks)?,
            casts: sections.optional(Section::Casts)?.unwrap_or_default(),
            is_counted: sections.optional::<()>(Section::Uncounted)?.is_none(),
            time: sections.optional(Section::Time)?,
            allocations: sections.optional(Section::Allocations)?,
            source_hashes: sections.optional(Section::Sources)?.unwrap_or_default(),
        };
        profile.check_references()?;
        Ok(profile)
    }

    /// Reads a file. A foreign one is refused by its first bytes, however long it is.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ReadError> {
        Self::read(File::open(path)?)
    }

    /// The same for a file that is open.
    pub fn read(mut file: impl Read) -> Result<Self, ReadError> {
        let mut bytes = Vec::new();
        file.by_ref().take(HEADER_SIZE as u64).read_to_end(&mut bytes)?;
        let (length, _) = header(&bytes)?;
        file.take(length.saturating_add(1)).read_to_end(&mut bytes)?;
        Self::from_bytes(&bytes)
    }

    fn check_references(&self) -> Result<(), ReadError> {
        let functions = || self.functions.iter();
        ensure(functions().is_sorted_by(|a, b| a.id < b.id), "its functions are out of order")?;
        let mut ids = functions().map(|function| function.id).chain(self.callees());
        ensure(ids.all(|id| (id.module as usize) < self.modules.len()), "a function belongs to no module")?;
        let mut opcodes = functions().flat_map(|function| &function.opcodes);
        ensure(opcodes.all(|opcode| usize::from(opcode.0) < self.mnemonics.len()), "an opcode has no name")?;
        ensure(self.time.iter().all(|time| time.traces.is_tree()), "its samples are not a tree")?;
        ensure(self.allocations.iter().all(|it| it.traces.is_tree()), "its allocations are not a tree")?;
        let mut contexts = self.stacks.iter().flat_map(|stacks| &stacks.contexts).zip(0..);
        ensure(contexts.all(|(context, index)| context.parent < Some(index)), "its calling contexts are not a tree")
    }
}

fn append(file: &mut Vec<u8>, section: Section, value: &impl Serialize) {
    file.push(section as u8);
    file.extend(0u64.to_le_bytes());
    let start = file.len();
    postcard::serialize_with_flavor(value, Append(file)).expect("every list knows its length");
    let length = (file.len() - start) as u64;
    file[start - 8..start].copy_from_slice(&length.to_le_bytes());
}

/// The length and the hash that a file's body should have.
fn header(file: &[u8]) -> Result<(u64, [u8; blake3::OUT_LEN]), ReadError> {
    let truncated = || ReadError::Truncated(file.len());
    let mut rest = match file.strip_prefix(MAGIC) {
        Some(rest) => rest,
        None if file.is_empty() => return Err(ReadError::Empty),
        None if MAGIC.starts_with(file) => return Err(truncated()),
        None if file.starts_with(b"\0asm") => return Err(ReadError::Module),
        None => return Err(ReadError::Foreign),
    };
    match take(&mut rest).map(u32::from_le_bytes).ok_or_else(truncated)? {
        VERSION => take(&mut rest).map(u64::from_le_bytes).zip(take(&mut rest)).ok_or_else(truncated),
        0 => Err(ReadError::Damaged("its version is 0".into())),
        newer => Err(ReadError::Newer(newer)),
    }
}

/// A body's sections, by number.
struct Sections<'a>(BTreeMap<u8, &'a [u8]>);

impl<'a> Sections<'a> {
    fn split(mut body: &'a [u8]) -> Result<Self, ReadError> {
        let mut sections = BTreeMap::new();
        while let Some([number]) = take(&mut body) {
            let length = take(&mut body).and_then(|length| usize::try_from(u64::from_le_bytes(length)).ok());
            let contents = length.and_then(|length| body.split_off(..length));
            let contents = contents.ok_or_else(|| ReadError::Damaged("a section runs past its end".into()))?;
            ensure(sections.insert(number, contents).is_none(), "a section is repeated")?;
        }
        Ok(Self(sections))
    }

    fn optional<T: DeserializeOwned>(&self, section: Section) -> Result<Option<T>, ReadError> {
        match self.0.get(&(section as u8)).map(|contents| postcard::take_from_bytes(contents)) {
            None => Ok(None),
            Some(Ok((value, []))) => Ok(Some(value)),
            Some(_) => Err(ReadError::Damaged(format!("its {section:?} section is malformed"))),
        }
    }

    fn modules(&self) -> Result<Vec<ModuleInfo>, ReadError> {
        let mut modules: Vec<ModuleInfo> = self.required(Section::Modules)?;
        if let Some(names) = self.optional::<Vec<Option<String>>>(Section::Component)? {
            ensure(names.len() == modules.len(), "it has not one name for each core module")?;
            modules.iter_mut().zip(names).for_each(|(module, name)| module.name_in_component = name);
        }
        Ok(modules)
    }

    fn required<T: DeserializeOwned>(&self, section: Section) -> Result<T, ReadError> {
        self.optional(section)?.ok_or_else(|| ReadError::Damaged(format!("it has no {section:?} section")))
    }
}

/// Removes the first `N` bytes, if there are so many.
fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

fn ensure(holds: bool, otherwise: &str) -> Result<(), ReadError> {
    if holds { Ok(()) } else { Err(ReadError::Damaged(otherwise.into())) }
}
