//! The sets of engines that are timed together, and what each is compared with.

use std::path::Path;

/// More than any job executes.
const AMPLE_FUEL: u64 = 1_000_000_000_000_000;
pub const DEFAULT: &str = "stoker";
pub const WARM: &str = "stoker-warm";
pub const WARM_WASMTIME: &str = "wasmtime-warm";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Set {
    /// Stoker with no cache, beside the cold peers
    Peers,
    /// The same on one processor, beside V8
    OneCore,
    /// Every tier, beside the cold peers
    Tiers,
    /// No cache, an empty one and a warm one, beside warm Wasmtime
    Cache,
    /// The cost of each way of counting, and of Wasmtime's fuel
    Counting,
    /// Each `--jit` switch turned the other way, with no cache
    Rules,
    /// The same with a warm cache
    WarmRules,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reference {
    /// Whichever cold peer is fastest on the job.
    BestColdPeer,
    Engine(String),
}

#[derive(Debug, Default)]
pub struct Engine {
    pub name: String,
    /// A shell's words, to which `--dir . MODULE ARG...` is added.
    pub command: String,
    pub is_cold_peer: bool,
    /// Whether it has a cache to fill before it is timed.
    pub is_warm: bool,
    pub references: Vec<Reference>,
}

impl Engine {
    pub fn new(name: impl Into<String>, command: String) -> Self {
        Self { name: name.into(), command, ..Self::default() }
    }

    pub fn against(mut self, name: &str) -> Self {
        self.references.push(Reference::Engine(name.into()));
        self
    }

    pub fn against_peers(mut self) -> Self {
        self.references.push(Reference::BestColdPeer);
        self
    }

    /// The same command on the first processor alone.
    fn pinned(&self) -> Self {
        Self::new(format!("{}-pinned", self.name), format!("taskset -c 0 {}", self.command))
    }

    fn warm(self) -> Self {
        Self { is_warm: true, ..self }
    }
}

/// What the commands are made from.
pub struct Setup<'a> {
    pub stoker: &'a Path,
    pub workloads: &'a Path,
    /// A folder that is emptied before each job.
    pub caches: &'a Path,
}

impl Setup<'_> {
    /// The engines of a set, without the peers that are not installed.
    pub fn engines(&self, set: Set) -> Vec<Engine> {
        let default = self.cold(DEFAULT, "run").against_peers();
        let mut engines = match set {
            Set::Peers => [default].into_iter().chain(self.cold_peers()).collect(),
            Set::OneCore => {
                let v8 = self.cold_peers().into_iter().find(|peer| peer.name == "v8" && is_on_path("node"));
                [default.pinned().against("v8-pinned")].into_iter().chain(v8.map(|v8| v8.pinned())).collect()
            }
            Set::Tiers => {
                let tier = |tier| self.cold(tier, &format!("run --tier {tier}")).against_peers();
                let baseline = tier("baseline").against("liftoff");
                let ours = [default.against("baseline"), baseline, tier("opt"), tier("stress"), tier("portable")];
                ours.into_iter().chain(self.cold_peers()).collect()
            }
            Set::Cache => {
                // The shell's process id gives each run a cache of its own.
                let script = format!("exec {} run --cache-dir {}/$$ \"$@\"", quoted(self.stoker), quoted(self.caches));
                let empty = Engine::new("stoker-empty", format!("sh -c {} sh", quoted(script))).against(DEFAULT);
                vec![default, empty, self.warm(WARM, "").against(WARM_WASMTIME), warm_wasmtime()]
            }
            Set::Counting => {
                let ways = [
                    ("profile", "profile".into()),
                    ("stacks", "profile --stacks".into()),
                    ("fuel", format!("run --fuel {AMPLE_FUEL}")),
                    ("opcodes", "run --counters 'opcode/*'".into()),
                ];
                let fuel = Engine::new("wasmtime-fuel", format!("wasmtime run -W fuel={AMPLE_FUEL}"));
                let ways = ways.map(|(name, words): (_, String)| self.cold(name, &words).against(DEFAULT));
                [default].into_iter().chain(ways).chain([warm_wasmtime(), fuel.warm().against(WARM_WASMTIME)]).collect()
            }
            Set::Rules => {
                let switched =
                    switches().map(|it| self.cold(&it.replace('=', "-"), &format!("run --jit {it}")).against(DEFAULT));
                [default].into_iter().chain(switched).collect()
            }
            Set::WarmRules => {
                let switched =
                    switches().map(|it| self.warm(&format!("warm-{}", it.replace('=', "-")), &format!("--jit {it}")));
                [self.warm(WARM, "")].into_iter().chain(switched.map(|it| it.against(WARM))).collect::<Vec<_>>()
            }
        };
        let is_missing = |engine: &Engine, peer| engine.command.starts_with(peer) && !is_on_path(peer);
        engines.retain(|engine| !PEERS.iter().any(|peer| is_missing(engine, peer)));
        engines
    }

    /// Stoker with a subcommand and its flags, and no cache.
    pub fn cold(&self, name: &str, words: &str) -> Engine {
        Engine::new(name, format!("{} {words} --no-cache", quoted(self.stoker)))
    }

    fn warm(&self, name: &str, flags: &str) -> Engine {
        let cache = quoted(self.caches.join(name));
        Engine::new(name, format!("{} run --cache-dir {cache} {flags}", quoted(self.stoker))).warm()
    }

    fn cold_peers(&self) -> [Engine; 5] {
        let node = |flags| format!("node --no-warnings {flags} {}", quoted(self.workloads.join("node-wasi.mjs")));
        let peers = [
            ("wasmtime", "wasmtime run -C cache=n".into()),
            ("winch", "wasmtime run -C cache=n -C compiler=winch".into()),
            ("wasmi", "wasmi".into()),
            ("v8", node("")),
            ("liftoff", node("--liftoff --no-wasm-tier-up --no-wasm-dynamic-tiering")),
        ];
        peers.map(|(name, command)| Engine { is_cold_peer: true, ..Engine::new(name, command) })
    }
}

/// The programs of the other engines.
pub const PEERS: [&str; 3] = ["wasmtime", "wasmi", "node"];

fn warm_wasmtime() -> Engine {
    Engine::new(WARM_WASMTIME, "wasmtime run".into()).warm()
}

/// Each `--jit` setting that turns a rule away from its default. The first changes nothing, and so shows the noise.
fn switches() -> impl Iterator<Item = String> {
    let with_values = ["no-exclude", "small-size=24", "unhinted-factor=4"].map(String::from);
    let switches = stoker_policy::Options::default().help().filter_map(|option| match &*option.default {
        "on" => Some(format!("no-{}", option.key)),
        "off" if option.key == "exclude" || option.key.starts_with("print-") => None,
        "off" => Some(option.key.into()),
        _ => None,
    });
    with_values.into_iter().chain(switches)
}

pub fn is_on_path(program: &str) -> bool {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(program).is_file())
}

/// One word of a shell's.
pub fn quoted(text: impl AsRef<Path>) -> String {
    format!("'{}'", text.as_ref().to_string_lossy().replace('\'', r"'\''"))
}
