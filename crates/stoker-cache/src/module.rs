//! One module's records.
//!
//! A record is its contents, then a hash of those, of the module cache's key, and of what it was made from. So it can be taken
//! for no other record, whatever has happened to the index. That seal is against accidents alone, since whoever can write the
//! folder could make any hash.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, SystemTime};

use rustix::process::{Resource, getrlimit};
use twox_hash::XxHash3_128;

use crate::folder::{DATA, INDEX, NAME_LEN};
use crate::index::{self, ENTRY_SIZE, Entry, Index};
use crate::{Folder, Key, Kind};

const SEAL_SIZE: usize = 16;
/// The most that a file may hold. Offsets are 32 bits.
const MAX_FILE_SIZE: u64 = 1 << 30;
/// A writer looks at the whole folder again after writing this much, since other processes fill it too.
const ALLOWANCE: u64 = 1 << 20;
/// A module cache starts afresh once its files have this much more than twice what its live records need.
const TOLERATED_WASTE: u64 = 1 << 20;
/// How stale a module cache's time of last use may be.
const TOUCH_INTERVAL: Duration = Duration::from_secs(3600);

/// What every batch is sealed as.
const BATCH: (u32, Kind) = (u32::MAX, Kind::Baseline);

/// Where the baseline code of several functions is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Batch(Entry);

/// Why there is no record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Miss {
    /// None was stored.
    Absent,
    /// It was made from something else.
    Stale,
    /// It cannot be read, or is not what was written.
    Damaged,
}

/// The records of one module, as compiled in one way. Any thread may use it.
#[derive(Debug)]
pub struct ModuleCache {
    folder: Arc<Folder>,
    key: Key,
    name: String,
    was_known: bool,
    /// How long the index was then.
    known_len: u64,
    state: Mutex<State>,
    /// Apart from the state, so that no reader waits for a write.
    writer: Mutex<Writer>,
    failure: OnceLock<String>,
}

#[derive(Debug, Default)]
struct State {
    index: Index,
    /// The index file and the data file.
    files: Option<Arc<[File; 2]>>,
}

#[derive(Debug, Default)]
struct Writer {
    files: Option<Arc<[File; 2]>>,
    allowance: u64,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl ModuleCache {
    /// Reads a module cache's index, if there is one. Nothing is made until something is stored.
    pub fn open(folder: &Arc<Folder>, key: Key) -> Self {
        let name = blake3::Hash::from(key).to_hex()[..NAME_LEN].to_owned();
        let mut cache = Self {
            folder: folder.clone(),
            key,
            name,
            was_known: false,
            known_len: 0,
            state: Mutex::default(),
            writer: Mutex::default(),
            failure: OnceLock::new(),
        };
        cache.refresh();
        let files = lock(&cache.state).files.clone();
        cache.was_known = files.is_some_and(|files| cache.keep_if_tidy(&files).unwrap_or(true));
        let known_len = lock(&cache.state).index.len;
        Self { known_len, ..cache }
    }

    fn open_files(&self, append: bool) -> io::Result<Arc<[File; 2]>> {
        Ok(Arc::new([self.folder.file(&self.name, INDEX, append)?, self.folder.file(&self.name, DATA, append)?]))
    }

    /// Marks the module cache as used, or removes it if it is mostly records that have been replaced.
    fn keep_if_tidy(&self, [index, data]: &[File; 2]) -> io::Result<bool> {
        let (mut state, about) = (lock(&self.state), index.metadata()?);
        if about.len() + data.metadata()?.len() > 2 * state.index.live_size() + TOLERATED_WASTE {
            self.folder.remove(&self.name)?;
            *state = State::default();
            return Ok(false);
        }
        if about.modified()?.elapsed().is_ok_and(|age| age > TOUCH_INTERVAL) {
            index.set_modified(SystemTime::now())?;
        }
        Ok(true)
    }

    /// Learns of the records that other processes have stored since.
    pub fn refresh(&self) {
        let state = &mut *lock(&self.state);
        if state.files.is_none() {
            state.files = self.open_files(false).ok();
        }
        let Some([index, _]) = state.files.as_deref() else { return };
        let len = index.metadata().map_or(0, |about| about.len()).min(MAX_FILE_SIZE / 16);
        let mut more = vec![0; len.saturating_sub(state.index.len) as usize];
        if !more.is_empty() && index.read_exact_at(&mut more, state.index.len).is_ok() {
            state.index.extend(&self.key, &more);
        }
    }

    /// Whether the module cache existed before it was opened.
    pub fn was_known(&self) -> bool {
        self.was_known
    }

    /// How many functions it lists under a kind.
    pub fn count(&self, kind: Kind) -> usize {
        lock(&self.state).index.entries.keys().filter(|key| key.1 == kind).count()
    }

    /// Whether there is reason to think that a record could be stored.
    pub fn has_room(&self) -> bool {
        self.failure().is_none()
    }

    /// Why a write failed, if one has.
    pub fn failure(&self) -> Option<&str> {
        self.failure.get().map(String::as_str)
    }

    /// For each of some kinds, whether the index lists such a record of a function.
    pub fn lists<const N: usize>(&self, function: u32, kinds: [Kind; N]) -> [bool; N] {
        let state = lock(&self.state);
        kinds.map(|kind| state.index.entries.contains_key(&(function, kind)))
    }

    fn seal(&self, (function, kind): (u32, Kind), source: &Key, contents: &[u8]) -> [u8; SEAL_SIZE] {
        let hash = XxHash3_128::oneshot(contents).to_le_bytes();
        let about = [&hash[..], &self.key, source, &function.to_le_bytes(), &[kind as u8]].concat();
        XxHash3_128::oneshot(&about).to_le_bytes()
    }

    /// The contents of a record, if it was made from `source`.
    pub fn get(&self, function: u32, kind: Kind, source: &Key) -> Result<Vec<u8>, Miss> {
        let entry = lock(&self.state).index.get(function, kind).ok_or(Miss::Absent)?;
        self.read(entry, (function, kind), source)
    }

    fn read(&self, entry: Entry, name: (u32, Kind), source: &Key) -> Result<Vec<u8>, Miss> {
        if entry.source != index::abbreviate(source) {
            return Err(Miss::Stale);
        }
        let files = lock(&self.state).files.clone().ok_or(Miss::Absent)?;
        let mut record = vec![0; u64::from(entry.len).min(MAX_FILE_SIZE) as usize];
        files[1].read_exact_at(&mut record, entry.offset.into()).map_err(|_| Miss::Damaged)?;
        let (contents, seal) = record.split_last_chunk().ok_or(Miss::Damaged)?;
        if *seal != self.seal(name, source, contents) {
            return Err(Miss::Damaged);
        }
        record.truncate(contents.len());
        Ok(record)
    }

    /// Each function that has [baseline code](Kind::Baseline), with its batch, in the order in which they were stored.
    pub fn batches(&self) -> Vec<(u32, Batch)> {
        let state = lock(&self.state);
        let members = state.index.entries.iter().filter(|(name, _)| name.1 == Kind::Baseline);
        let mut members: Vec<_> = members.map(|(name, &(entry, at))| (at, name.0, Batch(entry))).collect();
        members.sort_unstable_by_key(|member| member.0);
        members.into_iter().map(|(_, function, batch)| (function, batch)).collect()
    }

    /// A batch's contents, which must themselves say what they were made from.
    pub fn get_batch(&self, batch: Batch) -> Result<Vec<u8>, Miss> {
        self.read(batch.0, BATCH, &Key::default())
    }

    /// Stores the baseline code of some functions as one record, unless another process has just stored them all.
    pub fn put_batch(&self, functions: &[u32], contents: Vec<u8>) -> io::Result<()> {
        self.refresh();
        let state = lock(&self.state);
        let is_new = |&function: &u32| {
            state.index.entries.get(&(function, Kind::Baseline)).is_some_and(|it| u64::from(it.1) >= self.known_len)
        };
        if functions.iter().all(is_new) {
            return Ok(());
        }
        drop(state);
        self.append_record(BATCH, functions, &Key::default(), contents)
    }

    /// Stores a record, which replaces any other of its function and kind. But if another process has just stored one
    /// from the same source, that is kept: processes that start together would otherwise each add a copy.
    pub fn put(&self, function: u32, kind: Kind, source: &Key, contents: Vec<u8>) -> io::Result<()> {
        let listed = || lock(&self.state).index.get(function, kind);
        let known = listed();
        self.refresh();
        if listed() != known && self.get(function, kind, source).is_ok() {
            return Ok(());
        }
        self.append_record((function, kind), &[function], source, contents)
    }

    /// Seals a record with its `name`, and lists it under some functions.
    fn append_record(
        &self,
        name: (u32, Kind),
        functions: &[u32],
        source: &Key,
        mut contents: Vec<u8>,
    ) -> io::Result<()> {
        contents.extend(self.seal(name, source, &contents));
        self.write(contents.len() + functions.len() * ENTRY_SIZE, |[index, data]| {
            let (offset, len) = (append(data, &contents)?, contents.len() as u32);
            let entry = Entry { offset, len, source: index::abbreviate(source) };
            let entries: Vec<_> = functions.iter().map(|&it| index::encode(&self.key, (it, name.1), entry)).collect();
            append(index, entries.as_flattened()).map(drop)
        })
    }

    /// Lists some functions under a kind that needs no contents.
    pub fn mark(&self, functions: impl IntoIterator<Item = u32>, kind: Kind) -> io::Result<()> {
        let new = functions.into_iter().filter(|&function| self.lists(function, [kind]) == [false]);
        let encode = |function| index::encode(&self.key, (function, kind), Entry { offset: 0, len: 0, source: 0 });
        let entries: Vec<u8> = new.flat_map(encode).collect();
        if entries.is_empty() {
            Ok(())
        } else {
            self.write(entries.len(), |[index, _]| append(index, &entries).map(drop))
        }
    }

    fn write(&self, size: usize, write: impl FnOnce(&[File; 2]) -> io::Result<()>) -> io::Result<()> {
        let mut writer = lock(&self.writer);
        let result = self.prepare(&mut writer, size as u64).and_then(|files| write(&files));
        if let Err(error) = &result {
            let _ = self.failure.set(error.to_string());
        }
        self.refresh();
        result
    }

    fn prepare(&self, writer: &mut Writer, size: u64) -> io::Result<Arc<[File; 2]>> {
        if writer.allowance < size {
            let wanted = size.max(ALLOWANCE.min(self.folder.max_size() / 16));
            writer.allowance = self.folder.make_room(&self.name, size, wanted)?.min(wanted);
        }
        let full = || io::Error::new(io::ErrorKind::StorageFull, "the cache has reached its size limit");
        writer.allowance = writer.allowance.checked_sub(size).ok_or_else(full)?;
        if let Some(files) = &writer.files {
            return Ok(files.clone());
        }
        // These may not be the files that were read, if those have been removed since.
        let files = writer.files.insert(self.open_files(true)?).clone();
        *lock(&self.state) = State { index: Index::default(), files: Some(files.clone()) };
        self.refresh();
        Ok(files)
    }
}

/// Appends in one write, so that no other process's can come in the middle, and returns the offset.
fn append(mut file: &File, bytes: &[u8]) -> io::Result<u32> {
    // Passing the process's limit on file sizes would end it with a signal.
    let limit = getrlimit(Resource::Fsize).current.map_or(MAX_FILE_SIZE, |limit| MAX_FILE_SIZE.min(limit / 2));
    if file.metadata()?.len() + bytes.len() as u64 > limit {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    if file.write(bytes)? < bytes.len() {
        return Err(io::ErrorKind::StorageFull.into());
    }
    (file.stream_position()? - bytes.len() as u64).try_into().map_err(io::Error::other)
}
