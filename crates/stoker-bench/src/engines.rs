//! The engines that can be timed, and their commands.

use std::path::{self, Path};
use std::process::Command;

use anyhow::{Context, bail, ensure};

pub const STOKER: &str = "stoker";
pub const BASELINE: &str = "baseline";
pub const WARM_STOKER: &str = "stoker-warm";
/// It alone waits before each run, whatever `--pause` says.
pub const IDLE_STOKER: &str = "stoker-idle";
/// Its cache is emptied before each run.
pub const EMPTY_STOKER: &str = "stoker-empty";
pub const V8: &str = "v8";
pub const WARM_WASMTIME: &str = "wasmtime-warm";
pub const LLVM: &str = "llvm";
/// In the order in which they are tried: those that compile everything first are usually the slowest.
pub const COLD_PEERS: [&str; 5] = [V8, "liftoff", "wasmi", "winch", "wasmtime"];
/// The peers that make the best code.
pub const OPTIMISING_PEERS: [&str; 3] = [WARM_WASMTIME, V8, LLVM];

/// Each name, and the words before `MODULE ARG...`.
const USUAL: [(&str, &str); 10] = [
    (STOKER, "{stoker} run --no-cache --dir ."),
    (BASELINE, "{stoker} run --no-cache --tier baseline --dir ."),
    (WARM_STOKER, "{stoker} run --cache-dir {cache} --dir ."),
    (V8, "node --no-warnings {v8.mjs}"),
    ("liftoff", "node --no-warnings --liftoff --no-wasm-tier-up --no-wasm-dynamic-tiering {v8.mjs}"),
    ("wasmi", "wasmi --dir ."),
    ("winch", "wasmtime run -C cache=n -C compiler=winch --dir ."),
    ("wasmtime", "wasmtime run -C cache=n --dir ."),
    // These two keep their own caches, so that minutes of compiling are not repeated for each job and each run of this command.
    (WARM_WASMTIME, "wasmtime run --dir ."),
    (LLVM, "wasmer run --llvm --stack-size 8388608 --volume {work}:/"),
];

const ON_REQUEST: [(&str, &str); 3] = [
    (IDLE_STOKER, "{stoker} run --no-cache --dir ."),
    (EMPTY_STOKER, "{stoker} run --cache-dir {cache} --dir ."),
    ("profile", "{stoker} profile --no-cache --dir ."),
];

/// The peers' programs, and how to get each.
const PEER_PROGRAMS: [(&str, &str); 4] = [
    ("node", "install Node.js 25 or later"),
    ("wasmi", "run `cargo install --locked wasmi_cli`"),
    ("wasmtime", "run `cargo install --locked wasmtime-cli`"),
    ("wasmer", "install a Wasmer that has LLVM, such as conda-forge's"),
];

pub fn is_peer(name: &str) -> bool {
    COLD_PEERS.contains(&name) || OPTIMISING_PEERS.contains(&name)
}

pub struct Engine {
    pub name: String,
    program: String,
    args: Vec<String>,
}

impl Engine {
    fn new(name: &str, line: &str, stoker: &Path) -> anyhow::Result<Self> {
        let mut args = shlex::split(line).with_context(|| format!("the command of `{name}` has an open quote"))?;
        for arg in &mut args {
            *arg = arg.replace("{stoker}", &stoker.to_string_lossy());
            *arg = arg.replace("{v8.mjs}", concat!(env!("CARGO_MANIFEST_DIR"), "/v8.mjs"));
        }
        let mut program = args.remove(0);
        // Jobs run in another folder.
        if program.contains('/') {
            program = path::absolute(program)?.to_string_lossy().into();
        }
        Ok(Self { name: name.into(), program, args })
    }

    /// Whether it has a cache to fill before it is timed.
    pub fn is_warm(&self) -> bool {
        let names_a_cache = self.args.iter().any(|arg| arg.contains("{cache}"));
        [WARM_WASMTIME, LLVM].contains(&&*self.name) || names_a_cache && self.name != EMPTY_STOKER
    }

    /// The command that runs a module in the folder `work`.
    pub fn command(&self, module: &Path, args: &[String], work: &Path, cache: &Path) -> Command {
        let fill =
            |arg: &String| arg.replace("{work}", &work.to_string_lossy()).replace("{cache}", &cache.to_string_lossy());
        let mut command = Command::new(&self.program);
        command.current_dir(work).args(self.args.iter().map(fill)).arg(module);
        command.args((self.name == LLVM).then_some("--")).args(args);
        command
    }
}

/// The engines that are `wanted`, or the usual ones, and then those that `extras` define as `NAME=COMMAND`.
///
/// Says which peers are not installed, and leaves them out. Also returns the versions of the programs that remain.
pub fn choose(stoker: &Path, wanted: &[String], extras: &[String]) -> anyhow::Result<(Vec<Engine>, Vec<String>)> {
    let known = [&USUAL[..], &ON_REQUEST].concat();
    let known_names: Vec<&str> = known.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = wanted.iter().find(|name| !known_names.contains(&name.as_str())) {
        bail!("there is no engine `{unknown}`; there are {}", known_names.join(", "));
    }
    let mut rows = if wanted.is_empty() { USUAL.to_vec() } else { known };
    rows.retain(|(name, _)| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name));
    let mut engines: Vec<_> =
        rows.iter().map(|(name, line)| Engine::new(name, line, stoker)).collect::<Result<_, _>>()?;

    let lack = || format!("cannot run {}; build it, or give --stoker", stoker.display());
    let mut versions = vec![format!("stoker {}", version(stoker).with_context(lack)?)];
    for (program, advice) in PEER_PROGRAMS {
        let users: Vec<_> = engines.iter().filter(|it| it.program == program).map(|it| it.name.as_str()).collect();
        if users.is_empty() {
            continue;
        }
        if let Some(number) = version(program.as_ref()) {
            versions.push(format!("{program} {number}"));
        } else {
            eprintln!("Leaving out {}: there is no {program} on PATH. To get it, {advice}.", users.join(", "));
            engines.retain(|engine| engine.program != program);
        }
    }

    for extra in extras {
        let parts = extra.split_once('=').filter(|(name, line)| !name.is_empty() && !line.trim().is_empty());
        let (name, line) = parts.with_context(|| format!("--also takes NAME=COMMAND, not `{extra}`"))?;
        let is_taken = known_names.contains(&name) || engines.iter().any(|engine| engine.name == name);
        ensure!(!is_taken, "there is an engine `{name}` already");
        engines.push(Engine::new(name, &format!("{line}\n--dir ."), stoker)?);
    }
    ensure!(!engines.is_empty(), "there is no engine to time");
    Ok((engines, versions))
}

/// The first word of a program's `--version` that has a digit.
fn version(program: &Path) -> Option<String> {
    let text = String::from_utf8(Command::new(program).arg("--version").output().ok()?.stdout).ok()?;
    text.split_whitespace().find(|word| word.contains(|c: char| c.is_ascii_digit())).map(String::from)
}
