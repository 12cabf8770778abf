use proptest::prelude::*;

use super::guest::*;
use crate::p1::error::Fault;

const END: u32 = MEMORY_SIZE;

#[track_caller]
fn out_of_bounds(result: Result) {
    assert!(matches!(result, Err(Error::Fault(Fault::OutOfBounds { .. }))), "{result:?}");
}

fn guest_with_file(contents: &str) -> (Guest, u32) {
    let mut guest = Guest::new();
    guest.create("file", contents);
    let file = guest.open("file", EXISTING, READ | WRITE).unwrap();
    (guest, file)
}

#[test]
fn the_last_byte_of_memory_is_usable_and_the_next_is_not() {
    let (mut guest, file) = guest_with_file("text");
    for buffer in [(END - 3, 4), (END, 1), (u32::MAX, 2), (8, u32::MAX)] {
        let iovs = guest.iovecs(&[(100, 0), buffer]);
        out_of_bounds(call!(guest.fd_read(file, iovs, 2, OUT)));
        out_of_bounds(call!(guest.fd_write(file, iovs, 2, OUT)));
        out_of_bounds(call!(guest.random_get(buffer.0, buffer.1)));
        out_of_bounds(call!(guest.path_unlink_file(ROOT, buffer.0, buffer.1)));
    }
    out_of_bounds(call!(guest.fd_readdir(ROOT, END - 3, 4, 0, OUT)));
    let iovs = guest.iovecs(&[(u32::MAX, 0), (END - 4, 4)]);
    call!(guest.fd_read(file, iovs, 2, OUT)).unwrap();
    assert_eq!(guest.bytes(END - 4, 4), b"text");
}

#[test]
fn only_the_part_of_a_buffer_that_is_used_must_be_in_memory() {
    let (mut guest, file) = guest_with_file("text");
    let iovs = guest.iovecs(&[(2000, 3), (END, 1)]);
    call!(guest.fd_read(file, iovs, 2, OUT)).unwrap();
    assert_eq!(guest.bytes(2000, guest.get(OUT)), b"tex");
    call!(guest.fd_read(file, iovs, u32::MAX, OUT)).unwrap();
    assert_eq!(guest.bytes(2000, guest.get(OUT)), b"t");

    guest.symlink("file", "link").unwrap();
    let (path, len) = guest.put("link");
    call!(guest.path_readlink(ROOT, path, len, END - 4, u32::MAX, OUT)).unwrap();
    assert_eq!(guest.bytes(END - 4, guest.get(OUT)), b"file");
    call!(guest.fd_prestat_dir_name(ROOT, END - 8, u32::MAX)).unwrap();
    assert_eq!(guest.bytes(END - 8, 8), b"/sandbox");
    call!(guest.fd_readdir(ROOT, END - 107, u32::MAX, 0, OUT)).unwrap();
    assert_eq!(guest.get::<u32>(OUT), 107);

    let timers: [[u64; 6]; 2] = [[0, 0, 1, u64::MAX, 0, 0], [7, 0, 1, 0, 0, 0]];
    let (timers, _) = guest.put(Vec::from_iter(timers.as_flattened().iter().flat_map(|word| word.to_le_bytes())));
    call!(guest.poll_oneoff(timers, END - 32, 2, OUT)).unwrap();
    assert_eq!(guest.get::<Event>(END - 32).userdata, 7);
}

#[test]
fn a_count_cannot_wrap_around() {
    let (mut guest, file) = guest_with_file("");
    for count in [1 << 28, 1 << 29, u32::MAX] {
        out_of_bounds(call!(guest.fd_write(file, END, count, OUT)));
        out_of_bounds(call!(guest.poll_oneoff(8, 8, count, OUT)));
    }
}

#[test]
fn a_bad_result_pointer_stops_the_call_before_it_acts() {
    let (mut guest, file) = guest_with_file("text");
    let buffer = guest.put("new");
    let iovs = guest.iovecs(&[buffer]);
    out_of_bounds(call!(guest.fd_write(file, iovs, 1, END)));
    out_of_bounds(call!(guest.fd_pwrite(file, iovs, 1, 0, END)));
    out_of_bounds(call!(guest.fd_read(file, iovs, 1, END)));
    out_of_bounds(call!(guest.fd_seek(file, 2, 0, END - 4)));
    out_of_bounds(call!(guest.path_open(ROOT, 0, buffer.0, buffer.1, 1, WRITE.bits(), 0, 0, END)));
    assert_eq!(guest.read(file, 9).unwrap(), b"text");
    assert!(!guest.host("new").exists());
}

#[test]
fn a_misaligned_pointer_traps() {
    let mut guest = Guest::new();
    assert_eq!(call!(guest.clock_time_get(0, 0, 4)), Err(Fault::Misaligned { address: 4, align: 8 }.into()));
    assert_eq!(call!(guest.fd_write(1, 2, 1, OUT)), Err(Fault::Misaligned { address: 2, align: 4 }.into()));
}

#[test]
fn overlapping_buffers_give_a_short_read_that_loses_nothing() {
    let (mut guest, file) = guest_with_file("abcdefgh");
    let iovs = guest.iovecs(&[(2002, 4), (2000, 3)]);
    call!(guest.fd_read(file, iovs, 2, OUT)).unwrap();
    assert_eq!(guest.bytes(2002, guest.get(OUT)), b"abcd");
    assert_eq!(guest.read(file, 9).unwrap(), b"efgh");
}

#[test]
fn a_read_may_overwrite_its_own_iovecs() {
    let (mut guest, file) = guest_with_file("0123456789abcdefXY");
    let iovs = guest.reserve(0);
    assert_eq!(guest.iovecs(&[(iovs, 16), (2000, 2)]), iovs);
    call!(guest.fd_read(file, iovs, 2, OUT)).unwrap();
    assert_eq!((guest.get(OUT), guest.bytes(2000, 2)), (18u32, &b"XY"[..]));
}

#[test]
fn too_many_buffers_give_a_short_write() {
    let (mut guest, file) = guest_with_file("");
    let buffers = [vec![(0, 0); 2000], vec![guest.put("x"); 2000]].concat();
    let iovs = guest.iovecs(&buffers);
    call!(guest.fd_write(file, iovs, 4000, OUT)).unwrap();
    assert_eq!((guest.get(OUT), guest.contents("file")), (1024u32, "x".repeat(1024)));
}

#[test]
fn repeated_buffers_cannot_overflow_the_count() {
    let mut guest = Guest::new();
    guest.memory.resize(8 << 20, 0);
    let iovs = guest.iovecs(&[(0, 8 << 20); 1000]);
    let memory = crate::p1::memory::Memory::Private(&mut guest.memory);
    assert_eq!(memory.buffers(iovs, 1000).unwrap().iter().map(|buffer| buffer.len()).sum::<usize>(), i32::MAX as usize);
}

const SMALL_MEMORY: u32 = 256;

/// A descriptor, a flag, a length or a pointer, often at an edge.
fn word() -> impl Strategy<Value = u32> {
    prop_oneof![4 => 0..6u32, 3 => (0..SMALL_MEMORY / 8).prop_map(|i| i * 8), 1 => 240..270u32, 1 => u32::MAX - 8..]
}

proptest! {
    #[test]
    fn any_arguments_give_a_result_and_a_failure_changes_no_memory(
        words in prop::collection::vec(word(), SMALL_MEMORY as usize / 4),
        calls in prop::collection::vec((0..16, prop::array::uniform6(word()), any::<u64>()), 100),
        is_shared: bool,
    ) {
        // Deterministic and without standard streams, so that nothing waits or prints.
        let mut guest = Guest::with(WasiCtx::builder().deterministic(true).args(["one", "two"]));
        (0..3).for_each(|fd| guest.ctx.fd_close(fd).unwrap());
        guest.open("file", OpenFlags::CREAT, READ | WRITE).unwrap();
        guest.is_shared = is_shared;
        guest.memory = words.into_iter().flat_map(u32::to_le_bytes).collect();
        for (function, [a, b, c, d, e, f], long) in calls {
            let before = guest.memory.clone();
            let result = match function {
                0 => call!(guest.args_get(a, b)),
                1 => call!(guest.args_sizes_get(a, b)),
                2 => call!(guest.clock_time_get(a, long, b)),
                3 => call!(guest.fd_read(a, b, c, d)),
                4 => call!(guest.fd_write(a, b, c, d)),
                5 => call!(guest.fd_pread(a, b, c, long, d)),
                6 => call!(guest.fd_seek(a, long as i64, b, c)),
                7 => call!(guest.fd_readdir(ROOT, a, b, c.into(), d)),
                8 => call!(guest.fd_prestat_dir_name(a, b, c)),
                9 => call!(guest.path_open(ROOT, a, b, c, d, long, long, e, f)),
                10 => call!(guest.path_readlink(ROOT, a, b, c, d, e)),
                11 => call!(guest.path_symlink(a, b, ROOT, c, d)),
                12 => call!(guest.path_filestat_get::<Filestat>(ROOT, a, b, c, d)),
                13 => call!(guest.poll_oneoff(a, b, c, d)),
                14 => guest.ctx.fd_filestat_set_times(a, long, long, b),
                _ => call!(guest.random_get(a, b)),
            };
            prop_assert!(result.is_ok() || guest.memory == before, "{function}: {result:?}");
        }
    }
}

/// RUSTSEC-2026-0323.
#[test]
fn the_padding_of_a_record_is_zeros() {
    let mut guest = Guest::new();
    call!(guest.fd_readdir(ROOT, 1000, 24, 0, OUT)).unwrap();
    assert_eq!(guest.bytes(1021, 3), [0u8; 3]);
    guest.fstat(ROOT).unwrap();
    assert_eq!(guest.bytes(OUT + 17, 7), [0u8; 7]);
}
