//! What an embedder adds: pollables of its own, writers, and contexts from one template.

use std::io::{Read, Write, pipe};
use std::sync::{Arc, Mutex, mpsc};
use std::task::Waker;
use std::time::{Duration, Instant};

use stoker::Trap;
use stoker_wasi::{Cancellation, WasiCtx};

use crate::guest::{Folder, Guest, call, get};

#[test]
fn a_wake_up_from_another_thread_is_never_lost() {
    let (requests, inbox) = mpsc::channel::<Waker>();
    let answered = Arc::new(Mutex::new(0));
    let counter = answered.clone();
    let other = std::thread::spawn(move || {
        for waker in inbox {
            *counter.lock().unwrap() += 1;
            waker.wake();
        }
    });
    let mut ctx = WasiCtx::builder().build();
    for round in 1..=2000 {
        let mut request = Some(&requests);
        let ready = |wait: &mut stoker_wasi::p2::Wait| {
            let waker = wait.waker().clone();
            request.take().inspect(|requests| requests.send(waker).unwrap());
            *answered.lock().unwrap() == round
        };
        ctx.block_on(ready).unwrap();
    }
    drop(requests);
    other.join().unwrap();
}

#[test]
fn a_wait_ends_by_a_descriptor_a_deadline_or_a_cancellation() {
    let (reader, writer) = pipe().unwrap();
    let (reader, writer) = (Arc::new(reader), Arc::new(writer));
    let cancellation = Cancellation::new().unwrap();
    let mut ctx = WasiCtx::builder().cancellation(&cancellation).build();
    ctx.block_on(|wait| wait.writable(&writer)).unwrap();

    let deadline = Instant::now() + Duration::from_millis(2);
    ctx.block_on(|wait| wait.readable(&reader) | wait.reached(deadline)).unwrap();
    assert!(Instant::now() >= deadline);
    (&*writer).write_all(b"a").unwrap();
    ctx.block_on(|wait| wait.readable(&reader)).unwrap();

    let canceller = std::thread::spawn(move || cancellation.cancel());
    let never = |wait: &mut stoker_wasi::p2::Wait| wait.waker().will_wake(Waker::noop());
    assert_eq!(ctx.block_on(never).unwrap_err().trap(), Some(Trap::Interrupted));
    canceller.join().unwrap();
}

#[test]
fn clones_of_a_builder_share_folders_and_writers_and_each_has_all_the_input() {
    let folder = Folder::with(&["a"]);
    let (mut reader, writer) = pipe().unwrap();
    let mut template = WasiCtx::builder();
    template.stdin_bytes("in").stdout_writer(writer).preopen(folder.path(""), "/").unwrap();
    for _ in 0..2 {
        let mut guest = Guest::new(&mut template.clone());
        let ([root], [input], [output]) =
            (get!(guest."get-directories()"), get!(guest."get-stdin()"), get!(guest."get-stdout()"));
        let [entries] = get!(guest."descriptor-read-directory({root})");
        assert!(call!(guest."directory-entry-stream-read-directory-entry({entries})").contains(r#""a""#));
        call!(guest."descriptor-drop({root})");
        call!(guest."output-stream-splice({output}, {input}, 9)" => "ok(2)");
    }
    drop(template);
    let mut written = String::new();
    reader.read_to_string(&mut written).unwrap();
    assert_eq!(written, "inin");
}

#[test]
fn a_context_and_its_builder_can_be_shared_between_threads() {
    let (builder, ctx) = (WasiCtx::builder(), WasiCtx::builder().deterministic(true).build());
    let seen = std::thread::scope(|it| {
        it.spawn(|| (builder.clone().build().is_deterministic(), ctx.is_deterministic())).join()
    });
    assert_eq!(seen.unwrap(), (false, true));
}
