//! Shelves, and everything that can happen to their files.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use stoker_cache::{Folder, FolderError, Key, Kind, Miss, ModuleCache};
use tempfile::TempDir;

const SOURCE: Key = [9; 32];

struct Cache {
    home: TempDir,
    max_size: u64,
}

impl Cache {
    fn new(max_size: u64) -> Self {
        Self { home: TempDir::new().unwrap(), max_size }
    }

    fn path(&self) -> PathBuf {
        self.home.path().join("deep/cache")
    }

    fn folder(&self) -> Result<Folder, FolderError> {
        Folder::open(self.path(), self.max_size)
    }

    /// A module cache as another process would open it.
    fn module(&self, number: u8) -> ModuleCache {
        ModuleCache::open(&Arc::new(self.folder().unwrap()), [number; 32])
    }

    fn file(&self, number: u8, extension: &str) -> PathBuf {
        self.path().join(format!("{}.{extension}", format!("{number:02x}").repeat(16)))
    }
}

fn put(module: &ModuleCache, function: u32, len: usize) -> std::io::Result<()> {
    module.put(function, Kind::Code, &SOURCE, vec![function as u8; len])
}

fn get(module: &ModuleCache, function: u32) -> Result<Vec<u8>, Miss> {
    module.get(function, Kind::Code, &SOURCE)
}

#[test]
fn a_record_is_found_only_under_its_own_keys() {
    let cache = Cache::new(1 << 20);
    let (writer, reader) = (cache.module(1), cache.module(1));
    assert!(!writer.was_known() && !cache.path().exists());
    put(&writer, 5, 3).unwrap();
    assert_eq!(cache.path().metadata().unwrap().permissions().mode() & 0o777, 0o700);

    assert_eq!(get(&reader, 5), Err(Miss::Absent));
    reader.refresh();
    assert_eq!(get(&reader, 5), Ok(vec![5; 3]));
    assert_eq!(reader.get(5, Kind::Code, &[8; 32]), Err(Miss::Stale));
    let absent = [get(&reader, 4), reader.get(5, Kind::Profile, &SOURCE), get(&cache.module(2), 5)];
    assert_eq!(absent.map(Result::unwrap_err), [Miss::Absent; 3]);

    // The index has only the start of a source's key, and a file's name only the start of its module cache's.
    let mut similar = SOURCE;
    similar[31] = 0;
    assert_eq!(reader.get(5, Kind::Code, &similar), Err(Miss::Damaged));
    similar = [1; 32];
    similar[31] = 0;
    assert_eq!(get(&ModuleCache::open(&Arc::new(cache.folder().unwrap()), similar), 5), Err(Miss::Damaged));
}

#[test]
fn damage_at_any_byte_loses_one_record_or_those_after_a_cut_and_the_module_cache_goes_on() {
    let cache = Cache::new(1 << 20);
    (0..3).for_each(|function| put(&cache.module(1), function, 4).unwrap());
    let files = ["index", "data"].map(|it| (cache.file(1, it), fs::read(cache.file(1, it)).unwrap()));
    for (path, whole) in &files {
        for at in 0..whole.len() {
            let (mut flipped, hit) = (whole.clone(), (at / (whole.len() / 3)) as u32);
            flipped[at] ^= 1 << (at % 8);
            for (damaged, lost) in [(&flipped[..], hit..hit + 1), (&whole[..at], hit..3)] {
                files.iter().for_each(|(path, whole)| fs::write(path, whole).unwrap());
                fs::write(path, damaged).unwrap();
                let module = cache.module(1);
                for function in 0..3 {
                    let expected = (!lost.contains(&function)).then(|| vec![function as u8; 4]);
                    assert_eq!(get(&module, function).ok(), expected, "{path:?} {at}");
                }
                put(&module, hit, 7).unwrap();
                assert_eq!(get(&cache.module(1), hit), Ok(vec![hit as u8; 7]));
            }
        }
    }
}

#[test]
fn writers_at_once_lose_nothing() {
    let cache = Cache::new(1 << 30);
    std::thread::scope(|scope| {
        for first in 0..8 {
            let module = cache.module(1);
            scope.spawn(move || (first..800).step_by(8).for_each(|it| put(&module, it, it as usize * 9).unwrap()));
        }
    });
    let module = cache.module(1);
    (0..800).for_each(|function| assert_eq!(get(&module, function), Ok(vec![function as u8; function as usize * 9])));
}

#[test]
fn writers_that_start_together_store_one_copy() {
    let cache = Cache::new(1 << 20);
    [(); 4].map(|()| cache.module(1)).iter().for_each(|module| put(module, 0, 10).unwrap());
    assert_eq!(cache.folder().unwrap().usage().unwrap().records, 1);
}

#[test]
fn a_mark_is_stored_once_and_new_code_clears_a_rejection() {
    let cache = Cache::new(1 << 20);
    (0..3).for_each(|_| cache.module(1).mark([1, 2], Kind::Rejected).unwrap());
    put(&cache.module(1), 1, 1).unwrap();
    assert_eq!([1, 2].map(|function| cache.module(1).lists(function, [Kind::Rejected])), [[false], [true]]);
    assert_eq!(cache.folder().unwrap().usage().unwrap().records, 3);
}

#[test]
fn a_module_cache_that_is_mostly_waste_starts_afresh() {
    let cache = Cache::new(1 << 30);
    let module = cache.module(1);
    (0..20).for_each(|_| put(&module, 0, 100_000).unwrap());
    assert!(!cache.module(1).was_known());
    assert_eq!((cache.folder().unwrap().usage().unwrap().bytes, get(&module, 0).is_ok()), (0, true));
}

#[test]
fn a_full_cache_drops_the_module_cache_that_was_used_longest_ago() {
    let cache = Cache::new(100_000);
    for number in 1..=3 {
        put(&cache.module(number), 0, 30_000).unwrap();
        let then = SystemTime::now() - Duration::from_secs(86_400 * (9 - u64::from(number)));
        ["index", "data"].iter().for_each(|it| File::open(cache.file(number, it)).unwrap().set_modified(then).unwrap());
    }
    assert!(cache.module(1).was_known());

    let too_large = cache.module(4);
    assert!(put(&too_large, 0, 100_000).is_err() && too_large.failure().unwrap().contains("size limit"));
    assert_eq!(cache.folder().unwrap().usage().unwrap().modules, 3);
    put(&cache.module(4), 0, 30_000).unwrap();
    assert_eq!([1, 2, 3, 4].map(|number| cache.module(number).was_known()), [true, false, true, true]);
}

#[test]
fn the_number_of_modules_is_limited_too() {
    let cache = Cache::new(1 << 20);
    (0..100).for_each(|number| put(&cache.module(number), 0, 1).unwrap());
    assert_eq!(cache.folder().unwrap().usage().unwrap().modules, 64);
}

#[test]
fn cleaning_leaves_other_files_and_disturbs_no_reader() {
    let cache = Cache::new(1 << 20);
    let module = cache.module(1);
    put(&module, 0, 52).unwrap();
    fs::write(cache.path().join("notes.data"), "mine").unwrap();
    assert_eq!(cache.folder().unwrap().clean().unwrap().bytes, 100);
    assert_eq!((fs::read_dir(cache.path()).unwrap().count(), get(&module, 0).is_ok()), (1, true));
}

#[test]
fn what_another_user_could_have_written_is_not_read() {
    let cache = Cache::new(1 << 20);
    put(&cache.module(1), 0, 1).unwrap();
    fs::set_permissions(cache.file(1, "data"), Permissions::from_mode(0o646)).unwrap();
    assert_eq!(get(&cache.module(1), 0), Err(Miss::Absent));
    assert!(put(&cache.module(1), 0, 1).unwrap_err().to_string().contains("other users can write"));

    let outside = cache.home.path().join("outside");
    std::os::unix::fs::symlink(&outside, cache.file(2, "data")).unwrap();
    assert!(put(&cache.module(2), 0, 1).is_err() && !outside.exists());

    // Only root can give a folder away.
    if std::os::unix::fs::chown(cache.path(), Some(54_321), None).is_ok() {
        assert!(matches!(cache.folder(), Err(FolderError::Foreign(54_321))));
    }
    for mode in [0o770, 0o702, 0o1777] {
        fs::set_permissions(cache.path(), Permissions::from_mode(mode)).unwrap();
        assert!(matches!(cache.folder(), Err(FolderError::Shared(found)) if found == mode));
    }
}
