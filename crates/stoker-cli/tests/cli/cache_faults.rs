//! A cache that is shared, damaged or unusable costs time, and never a result or a count.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::cache::{COLD, EAGER, FUNCTIONS, MAIN, WARM, answer, program, run};
use crate::support::{Folder, Ran};

/// The program, with the counts that it must always give.
struct Trial {
    folder: Folder,
    counts: String,
}

/// The counts go to standard output, since a test may leave no room for a file.
const COUNTED: &str = "run --counters opcode/*,entry/*,guest/* --counters-out /dev/stdout";

impl Trial {
    fn new() -> Self {
        let folder = Folder::with_app(program(1));
        let counts = folder.stoker(&format!("{COUNTED} --tier baseline {MAIN}")).status(0).stdout;
        assert!(counts.starts_with(&answer(1)) && counts.contains("opcode/i32.mul"), "{counts}");
        Self { folder, counts }
    }

    fn command(&self, flags: &str) -> Command {
        self.folder.command(&format!("{COUNTED} {flags} {MAIN}"))
    }

    fn check(&self, command: Command) -> Ran {
        Ran::from(&mut assert_cmd::Command::from(command)).status(0).prints(&self.counts)
    }

    fn run(&self) -> Ran {
        self.check(self.command(EAGER))
    }

    /// Runs the program by way of another, which sets its limits.
    fn run_under(&self, wrapper: &str) -> Ran {
        let (inner, mut outer) = (self.command(EAGER), Command::new("env"));
        outer.args(wrapper.split_whitespace()).arg(inner.get_program()).args(inner.get_args());
        outer.current_dir(self.folder.path(".")).env("STOKER_CACHE_DIR", self.folder.path(".cache"));
        self.check(outer)
    }

    fn files(&self) -> Vec<PathBuf> {
        fs::read_dir(self.folder.path(".cache")).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    fn chmod(&self, folder: u32, files: u32) {
        self.files().iter().for_each(|file| fs::set_permissions(file, Permissions::from_mode(files)).unwrap());
        fs::set_permissions(self.folder.path(".cache"), Permissions::from_mode(folder)).unwrap();
    }
}

#[test]
fn sixteen_processes_share_one_cache() {
    let trial = Trial::new();
    // Half compile in the background, and may end in the middle of that. All make the same code.
    let flags = |process| format!("{EAGER} --jit threads={}", process % 2);
    for _ in 0..2 {
        std::thread::scope(|scope| {
            for command in (0..16).map(|process| trial.command(&flags(process))) {
                scope.spawn(|| assert_eq!(trial.check(command).logged("damaged"), 0));
            }
        });
        assert_eq!((trial.run().hits_and_compilations(), trial.files().len()), (WARM, 2));
    }
}

#[test]
fn a_process_that_is_killed_as_it_writes_leaves_a_cache_that_works() {
    let trial = Trial::new();
    for written in [1, 2, 5, 9] {
        trial.folder.stoker("cache clean").status(0);
        let mut child = trial.command(EAGER).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
        // Each of these lines comes just before a write.
        assert!(log.by_ref().filter(|line| line.as_ref().unwrap().contains("] compiled level")).nth(written).is_some());
        child.kill().unwrap();
        child.wait().unwrap();
        // A signal seldom lands within a write, so here is what one that did would leave.
        for file in trial.files() {
            let bytes = fs::read(&file).unwrap();
            fs::write(&file, [&bytes[..], &bytes[..13]].concat()).unwrap();
        }
        assert!(trial.run().logged("] cache hit") >= written as u32);
        assert_eq!(trial.run().hits_and_compilations(), WARM);
    }
}

#[test]
fn damaged_files_are_noticed_and_repaired() {
    let trial = Trial::new();
    trial.run();
    let damages: [fn(&mut Vec<u8>); 5] = [
        Vec::clear,
        |bytes| bytes.truncate(bytes.len() / 2 + 1),
        |bytes| bytes.iter_mut().step_by(101).for_each(|byte| *byte ^= 0x10),
        |bytes| bytes.fill(0),
        |bytes| bytes.reverse(),
    ];
    let whole: Vec<_> = trial.files().into_iter().map(|file| (fs::read(&file).unwrap(), file)).collect();
    for damage in damages {
        for victims in [&whole[..1], &whole[1..], &whole[..]] {
            whole.iter().for_each(|(bytes, file)| fs::write(file, bytes).unwrap());
            for (mut bytes, file) in victims.iter().cloned() {
                damage(&mut bytes);
                fs::write(file, bytes).unwrap();
            }
            let (hits, compilations) = trial.run().hits_and_compilations();
            assert!(compilations > 0 && hits + compilations == FUNCTIONS + 1, "{hits} {compilations}");
            assert_eq!(trial.run().hits_and_compilations(), WARM);
        }
    }
}

#[test]
fn a_read_only_cache_is_read() {
    let trial = Trial::new();
    // Modes bind root only once it has given up this capability.
    let is_root = trial.folder.path("app.wat").metadata().unwrap().uid() == 0;
    let unprivileged = if is_root { "setpriv --bounding-set -dac_override --inh-caps -dac_override" } else { "" };
    fs::create_dir(trial.folder.path(".cache")).unwrap();
    trial.chmod(0o555, 0o444);
    let ran = trial.run_under(unprivileged).says(&["cannot store code", "Permission denied"]);
    assert_eq!((ran.hits_and_compilations(), ran.logged("cannot store"), trial.files().len()), (COLD, 1, 0));

    trial.chmod(0o700, 0o644);
    trial.run();
    trial.chmod(0o555, 0o444);
    assert_eq!(trial.run_under(unprivileged).hits_and_compilations(), WARM);
    trial.chmod(0o700, 0o644);
}

#[test]
fn a_cache_with_no_room_keeps_what_it_has() {
    let trial = Trial::new();
    for (size, keeps_some) in [(0, false), (2000, true)] {
        let limit = format!("prlimit --fsize={size}");
        assert_eq!(trial.run_under(&limit).says(&["cannot store"]).hits_and_compilations(), COLD);
        assert_eq!(trial.run_under(&limit).says(&["cannot store"]).logged("] cache hit") > 0, keeps_some);
        trial.folder.stoker("cache clean").status(0);
    }
}

#[test]
fn the_default_folder_is_in_the_users_home_and_a_user_may_have_none() {
    let trial = Trial::new();
    let run_with = |variables: &[(&str, PathBuf)]| {
        let mut command = trial.command(EAGER);
        command.env_clear().envs(variables.iter().cloned());
        let ran = trial.check(command);
        assert_eq!(ran.logged("warning"), 0);
        ran.hits_and_compilations()
    };
    let home = ("HOME", trial.folder.path("home"));
    for variables in [&[][..], &[("HOME", "".into())], &[("HOME", "/dev/null".into())], std::slice::from_ref(&home)] {
        assert_eq!([run_with(variables), run_with(variables)], [COLD; 2]);
    }
    fs::create_dir(&home.1).unwrap();
    let caches = ("XDG_CACHE_HOME", trial.folder.path("home/.cache"));
    assert_eq!([run_with(&[home]), run_with(&[caches])], [COLD, WARM]);
    Ran::from(trial.folder.prepare("cache stats").env_clear()).refuses(&["there is no cache", "--cache-dir"]);
}

#[test]
fn a_folder_that_others_can_write_is_not_used_and_a_warning_says_why() {
    let trial = Trial::new();
    trial.run();
    trial.chmod(0o777, 0o644);
    let reason = ["warning: the cache", ".cache is not used: other users can write to it (its mode is 777)"];
    assert_eq!(trial.run().says(&reason).hits_and_compilations(), COLD);
    trial.folder.stoker("cache clean").refuses(&["other users can write"]);
    trial.folder.stoker("compile app.wat").status(1).says(&reason);
    run(&trial.folder, "--cache-dir app.wat").says(&["warning: the cache app.wat is not used: Not a directory"]);
}
