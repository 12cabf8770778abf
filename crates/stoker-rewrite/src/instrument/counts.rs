//! What an instrumented module writes, and making a profile of it.
//!
//! It is one line of text, so that it can be cut from a log. Every field after the first is in hexadecimal:
//!
//! ```text
//! stoker-counts HASH PATH FINGERPRINT ENDING SLOT VALUE SLOT VALUE ... end
//! ```

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use stoker_module::{Entity, Module};
use stoker_report::{Counted, Ending, FunctionId, FunctionProfile, Profile, Run, Source, Target};

use super::WASI;
use super::plan::Plans;
use super::survey::Survey;
use crate::Error;

pub(super) const TRAILER: &str = " end";
pub(super) const UNKNOWN_ENDING: u64 = 0;
pub(super) const RETURNED: u64 = 1;
/// The exit status is added to this.
pub(super) const EXITED: u64 = 2;

pub(super) fn header(module: &Module, path: &Path, fingerprint: u64) -> String {
    let (hash, path) = (hex::encode(module.hash()), hex::encode(path.as_os_str().as_bytes()));
    format!("{}{hash} {path} {fingerprint:x}", Counts::MARK)
}

/// The slots of an instrumented module, as it saved them.
#[derive(Debug)]
pub struct Counts {
    hash: [u8; 32],
    path: PathBuf,
    fingerprint: u64,
    ending: Ending,
    /// Those that are not zero.
    slots: BTreeMap<u64, u64>,
}

impl Counts {
    /// What the text begins with.
    pub const MARK: &str = "stoker-counts ";

    /// Reads one run's line.
    pub fn parse(text: &[u8]) -> Result<Self, Error> {
        let parse = || {
            let mut fields =
                str::from_utf8(text).ok()?.trim_end().strip_prefix(Self::MARK)?.strip_suffix(TRAILER)?.split(' ');
            let hash = hex::decode(fields.next()?).ok()?.try_into().ok()?;
            let path = OsString::from_vec(hex::decode(fields.next()?).ok()?).into();
            let numbers: Vec<u64> = fields.map(|field| u64::from_str_radix(field, 16).ok()).collect::<Option<_>>()?;
            let ([[fingerprint, ending], slots @ ..], []) = numbers.as_chunks() else { return None };
            let ending = match *ending {
                UNKNOWN_ENDING => Ending::Unknown,
                RETURNED => Ending::Returned,
                exited => Ending::Exited((exited - EXITED).try_into().ok()?),
            };
            let slots = slots.iter().map(|&[slot, value]| (slot, value)).collect();
            Some(Self { hash, path, fingerprint: *fingerprint, ending, slots })
        };
        parse().ok_or(Error::Damaged)
    }

    /// Where the original module was when it was instrumented.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether `module` is the original.
    pub fn are_of(&self, module: &Module) -> bool {
        module.hash() == self.hash
    }

    /// How many indirect calls have no target, because the module's table of them was full. They count as instructions.
    pub fn lost_targets(&self) -> u64 {
        self.slot(0)
    }

    /// The profile of the run. `module` is the [original](Self::are_of), and is now at `path`.
    pub fn to_profile(&self, module: &Module, path: &Path) -> Result<Profile, Error> {
        let id = |index| FunctionId { module: 0, index };
        let mut ran = Vec::new();
        let plans = Plans::visit(module, &Survey::new(module)?, |function, plan| {
            ran.extend(plan.rebuild(|slot| self.slot(slot.into())).map(|rebuilt| (function, plan.flow, rebuilt)));
        })?;
        if plans.fingerprint != self.fingerprint {
            return Err(Error::OtherRelease);
        }

        let mut targets: HashMap<u32, Vec<(u32, Target)>> = HashMap::new();
        let first_pair = u64::from(plans.slots);
        for (&slot, &key) in self.slots.range(first_pair..).filter(|(slot, _)| (*slot - first_pair).is_multiple_of(2)) {
            let (site, target) =
                ((key >> 32) as u32, Target { function: id(key as u32), count: self.slot(slot.wrapping_add(1)) });
            targets.entry(module.function_at(site)).or_default().push((site, target));
        }
        let functions = ran.into_iter().map(|(function, flow, (counts, stops))| {
            let targets = targets.get(&function).map_or(&[][..], Vec::as_slice);
            FunctionProfile::new(
                module,
                id(function),
                Counted { flow: &flow, counts: &counts, stops: &stops, resumed: &[], targets },
            )
        });
        let functions: Vec<_> = functions.collect();

        let has_called = |name| {
            let imports = module.imports.iter().filter(|import| import.module == WASI && import.name == name);
            let imports: Vec<_> = imports.map(|import| import.entity).collect();
            let mut targets = functions.iter().flat_map(|function| &function.call_sites).flat_map(|site| &site.targets);
            targets.any(|target| imports.contains(&Entity::Func(target.function.index)))
        };
        let mut run = Run::new(self.ending.clone());
        run.read_clock = has_called("clock_time_get");
        run.read_random = has_called("random_get");
        run.read_metadata = ["fd_readdir", "fd_filestat_get", "path_filestat_get"].into_iter().any(has_called);
        Ok(Profile::new(run, &[Source { module, path, preload: None }], functions, None))
    }

    fn slot(&self, slot: u64) -> u64 {
        self.slots.get(&slot).copied().unwrap_or(0)
    }
}
