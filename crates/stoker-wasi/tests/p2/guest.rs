//! A guest that makes the calls that a test writes in WAVE, with a scratch folder.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::LazyLock;

use stoker::component::{Component, Instance, InstancePre, Linker};
use stoker::{Engine, Store};
use stoker_wasi::{WasiCtx, WasiCtxBuilder, p2};
use tempfile::TempDir;

static PUPPET: LazyLock<(Engine, InstancePre<WasiCtx>)> = LazyLock::new(|| {
    let engine = Engine::default();
    let mut linker = Linker::new();
    p2::add_to_linker(&mut linker, |ctx| ctx).unwrap();
    let puppet = linker.instantiate_pre(&Component::new(&engine, crate::wit::puppet()).unwrap()).unwrap();
    (engine, puppet)
});

pub const MAX: u64 = u64::MAX;

/// Makes a call, with `{name}` as in `format!`. After `=>` comes the result that it must have. Without that it gives the result.
macro_rules! call {
    ($guest:ident.$call:literal) => {
        $guest.call(&format!($call))
    };
    ($guest:ident.$call:literal => $result:literal) => {
        assert_eq!($guest.call(&format!($call)), format!($result), $call)
    };
}

/// Makes a call that must succeed, and gives the handles or other numbers in its result.
macro_rules! get {
    ($guest:ident.$call:literal) => {
        $guest.numbers(&format!($call))
    };
}

/// Makes a call that must end the run, with an error that has this text.
macro_rules! traps {
    ($guest:ident.$call:literal => $text:literal) => {{
        let error = $guest.try_call(&format!($call)).unwrap_err().to_string();
        assert!(error.contains($text), "{error}");
    }};
}
pub(crate) use {call, get, traps};

pub struct Guest {
    pub store: Store<WasiCtx>,
    instance: Instance,
}

impl Guest {
    pub fn new(builder: &mut WasiCtxBuilder) -> Self {
        let (engine, puppet) = &*PUPPET;
        let mut store = Store::new(engine, builder.build());
        let instance = puppet.instantiate(&mut store).unwrap();
        Self { store, instance }
    }

    /// One that may use the loopback interface, and its handle on the network.
    pub fn on_loopback() -> (Self, u64) {
        Self::with_network(WasiCtx::builder().socket_addr_check(|address, _| address.ip().is_loopback()))
    }

    pub fn with_network(builder: &mut WasiCtxBuilder) -> (Self, u64) {
        let mut guest = Self::new(builder);
        let [network] = get!(guest."instance-network()");
        (guest, network)
    }

    pub fn try_call(&mut self, call: &str) -> stoker::Result<String> {
        let (export, params) = PUPPET.1.component().parse_call(call).unwrap_or_else(|error| panic!("{call}: {error}"));
        let result = self.instance.get_func(&self.store, export).unwrap().call(&mut self.store, &params)?;
        Ok(result.map(|value| value.to_wave().unwrap()).unwrap_or_default())
    }

    #[track_caller]
    pub fn call(&mut self, call: &str) -> String {
        match self.try_call(call) {
            Ok(result) => result,
            Err(error) => panic!("{call}: {error}"),
        }
    }

    #[track_caller]
    pub fn numbers<const N: usize>(&mut self, call: &str) -> [u64; N] {
        let result = self.call(call);
        assert!(!result.starts_with("err"), "{call}: {result}");
        numbers(&result).try_into().expect(&result)
    }

    /// Waits for a resource of the type `kind`.
    pub fn wait(&mut self, kind: &str, handle: u64) {
        let [pollable] = get!(self."{kind}-subscribe({handle})");
        call!(self."pollable-block({pollable})");
        call!(self."pollable-drop({pollable})");
    }

    /// The port of a socket of the type `kind`, on the IPv4 loopback address.
    pub fn address(&mut self, kind: &str, socket: u64) -> SocketAddr {
        let [port, 127, 0, 0, 1] = get!(self."{kind}-local-address({socket})") else { panic!() };
        ([127, 0, 0, 1], port as u16).into()
    }
}

pub fn numbers(text: &str) -> Vec<u64> {
    text.split(|it: char| !it.is_alphanumeric()).filter_map(|word| word.parse().ok()).collect()
}

/// A `list<u8>` in WAVE.
pub fn bytes(text: &str) -> String {
    format!("{:?}", text.as_bytes())
}

/// An `ip-socket-address` in WAVE.
pub fn loopback(port: u16) -> String {
    format!("ipv4({{port: {port}, address: (127, 0, 0, 1)}})")
}

/// A folder with these files, each of which holds its own path.
pub struct Folder(TempDir);

impl Folder {
    pub fn with(files: &[&str]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        for name in files {
            fs::create_dir_all(folder.path(name).parent().unwrap()).unwrap();
            fs::write(folder.path(name), name).unwrap();
        }
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// A guest that has all of it, and its handle on that.
    pub fn guest(&self, builder: &mut WasiCtxBuilder) -> (Guest, u64) {
        let mut guest = Guest::new(builder.preopen(self.path(""), "/").unwrap());
        let [root] = get!(guest."get-directories()");
        (guest, root)
    }
}
