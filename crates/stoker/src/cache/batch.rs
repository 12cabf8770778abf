//! Baseline code, in batches of functions that were first called one after another.
//!
//! A batch is read, checked and hashed as one, which is several times quicker than a function at a time. Its record is each
//! function's code, then the list of [`Member`]s, that list's length, and the key of all their bodies.

use stoker_abi::probe::Probes;
use stoker_abi::{CompiledFunction, Settings};
use stoker_cache::{Key, Miss};
use stoker_runtime::CodeKind;

use super::Records;
use crate::instrument::{Instrumentation, Probed};
use crate::key::key;

/// A guest may have to wait while this much is loaded.
const FULL: usize = 128 << 10;

#[derive(Default)]
pub(crate) struct Batch {
    /// Each one's index, where its code ends, the key of its probes, and its [`Probed::plan_slots`].
    members: Vec<(u32, usize, Option<Key>, Option<u32>)>,
    code: Vec<u8>,
}

/// One function of a batch.
pub(crate) struct Member {
    pub function: u32,
    code: CompiledFunction,
    probes: Option<Key>,
    plan_slots: Option<u32>,
}

fn key_of(probes: &Probes) -> Option<Key> {
    (!probes.is_empty()).then(|| key(&[], probes))
}

impl Member {
    /// Its code, if that was compiled with the same probes.
    pub fn code_for(self, probes: &Probes) -> Option<CompiledFunction> {
        (self.probes == key_of(probes)).then_some(self.code)
    }

    /// The same, with no need to work its probes out if they follow from its plan alone.
    pub fn code_under(self, instrumentation: &Instrumentation) -> Option<CompiledFunction> {
        if self.plan_slots.is_some_and(|slots| instrumentation.adopt_plan(self.function, slots)) {
            return Some(self.code);
        }
        let probes = instrumentation.probes(self.function, CodeKind::Baseline).ok()?;
        self.code_for(probes.get())
    }
}

impl Batch {
    pub fn add(&mut self, function: u32, probes: &Probed, code: &CompiledFunction) {
        if self.code.is_empty() {
            self.code.reserve(FULL + FULL / 2);
        }
        code.write_to(&mut self.code);
        self.members.push((function, self.code.len(), key_of(probes.get()), probes.plan_slots));
    }

    pub fn is_full(&self) -> bool {
        self.code.len() >= FULL
    }

    pub fn size(&self) -> usize {
        self.code.len()
    }

    pub fn members(&self) -> impl Iterator<Item = Member> {
        let starts = [0].into_iter().chain(self.members.iter().map(|member| member.1));
        self.members.iter().zip(starts).filter_map(|(&(function, end, probes, plan_slots), start)| {
            Some(Member { function, code: CompiledFunction::from_bytes(&self.code[start..end])?, probes, plan_slots })
        })
    }

    fn functions(&self) -> Vec<u32> {
        self.members.iter().map(|member| member.0).collect()
    }
}

impl Records {
    /// The bodies are copied together, since a hash takes in a long input several chunks at a time.
    fn batch_source(&self, functions: &[u32], settings: Settings) -> Key {
        let bodies = Vec::from_iter(functions.iter().map(|&function| self.module.parsed().body_bytes(function)));
        let starts = Vec::from_iter(functions.iter().map(|&function| self.module.parsed().body(function).start));
        key(&bodies.concat(), (functions, starts, settings))
    }

    pub fn save_batch(&self, batch: Batch, settings: Settings) {
        let (functions, start) = (batch.functions(), batch.code.len());
        let mut record = postcard::to_extend(&batch.members, batch.code).expect("a list is plain data");
        record.extend(((record.len() - start) as u32).to_le_bytes());
        record.extend(self.batch_source(&functions, settings));
        self.write(functions[0], "baseline code", |files| files.put_batch(&functions, record));
    }

    pub fn batch(&self, place: stoker_cache::Batch, settings: Settings) -> Result<Batch, Miss> {
        let mut code = self.cache.timed(|| self.files().get_batch(place))?;
        let split = || {
            let (rest, source) = code.split_last_chunk::<{ size_of::<Key>() }>()?;
            let (rest, &len) = rest.split_last_chunk()?;
            let start = rest.len().checked_sub(u32::from_le_bytes(len) as usize)?;
            Some((start, postcard::from_bytes(&rest[start..]).ok()?, *source))
        };
        let (len, members, source) = split().ok_or(Miss::Damaged)?;
        code.truncate(len);
        let batch = Batch { members, code };
        (self.batch_source(&batch.functions(), settings) == source).then_some(batch).ok_or(Miss::Stale)
    }
}
