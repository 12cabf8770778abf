//! Profiles that are read and reset while a guest runs.

use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use stoker::{Caller, Linker, Profile, Trap};

use crate::support::{Guest, counting, in_every_tier, json, same_in_every_tier};

const SOURCE: &str = r#"(import "host" "tick" (func $tick)) (table funcref (elem $step))
    (func $step (call $tick) (drop (ref.test i31ref (ref.null any))) (nop) (return))
    (func $idle (export "idle") (drop (i32.const 0)))
    (func $main (export "main") (param i32)
        (loop (call_indirect (i32.const 0))
            (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))"#;

fn in_contexts(profile: &Profile) -> u64 {
    profile.stacks.as_ref().unwrap().contexts.iter().map(|context| context.instructions).sum()
}

fn ticking(tick: impl Fn(Caller<'_, ()>) + Send + Sync + 'static) -> Linker<()> {
    Linker::new().func_wrap("host", "tick", tick).clone()
}

#[test]
fn after_a_reset_a_profile_is_that_of_a_new_store() {
    in_every_tier(|_, config| {
        let config = config.profile(true).stacks(true).counters(counting("entry/*"));
        let [mut used, mut new] = [(); 2].map(|()| Guest::linked(config, &ticking(|_| {}), SOURCE));
        used.run("idle", ());
        used.run("main", 30);
        used.store.reset_profile().unwrap();
        assert_eq!(used.profile().functions, []);
        [&mut used, &mut new].into_iter().for_each(|guest| guest.run("main", 7));
        assert_eq!(json(&used.profile()), json(&new.profile()));
        assert_eq!(used.total("entry/(step)"), 37);
    });
}

#[test]
fn resets_in_a_host_function_divide_a_run_exactly() {
    same_in_every_tier(|config| {
        let config = config.profile(true).stacks(true);
        let parts = Arc::new(Mutex::new(Vec::new()));
        let taken = parts.clone();
        let take = move |mut caller: Caller<'_, ()>| {
            taken.lock().unwrap().push(caller.profile().unwrap());
            caller.reset_profile().unwrap();
        };
        let mut guests = [ticking(take), ticking(|_| {})].map(|linker| Guest::linked(config, &linker, SOURCE));
        guests.iter_mut().for_each(|guest| guest.run("main", 40));
        let mut parts = std::mem::take(&mut *parts.lock().unwrap());
        parts.push(guests[0].profile());

        let sizes: Vec<u64> = parts.iter().map(Profile::instructions).collect();
        let turn = guests[1].profile().instructions() / 40;
        assert_eq!(sizes, [&[3][..], &[turn; 39], &[turn - 3]].concat());
        assert_eq!(parts.iter().map(in_contexts).collect::<Vec<_>>(), sizes);
        assert_eq!(parts[40].opcodes().get("br_if"), Some(&1));
        assert_eq!(parts[40].opcodes().get("call"), None);
        parts.iter().map(json).collect::<Vec<_>>()
    });
}

#[test]
fn profiles_taken_from_another_thread_lose_no_instruction() {
    const FUEL: u64 = 1 << 60;
    in_every_tier(|_, config| {
        let config = config.profile(true).stacks(true).interruptible(true).consume_fuel(true);
        let mut guest = Guest::linked(config, &ticking(|_| {}), SOURCE);
        guest.store.set_fuel(FUEL).unwrap();
        let handle = guest.store.interrupt_handle().unwrap();
        let taker = thread::spawn(move || {
            let (sender, receiver) = mpsc::channel();
            let parts = [false, true, true, false, true, true].map(|resets| {
                let sender = sender.clone();
                let send = move |profile: stoker::Result<Profile>| sender.send(profile.unwrap()).unwrap();
                if resets {
                    handle.take_profile(send)
                } else {
                    handle.read_profile(send)
                }
                receiver.recv().ok().filter(|_| resets)
            });
            handle.interrupt();
            parts
        });
        assert_eq!(guest.fail("main", 0).trap(), Some(Trap::Interrupted));
        let parts: Vec<Profile> = taker.join().unwrap().into_iter().flatten().chain([guest.profile()]).collect();
        assert_eq!(parts.iter().map(Profile::instructions).sum::<u64>(), FUEL - guest.store.fuel().unwrap());
        parts.iter().for_each(|part| assert_eq!(in_contexts(part), part.instructions()));
    });
}
