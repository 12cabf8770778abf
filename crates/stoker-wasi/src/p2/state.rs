//! The parts of a context and its builder that only WASI 0.2 has.

use std::fmt;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use stoker::component::ResourceTable;

use crate::host::file::OpenFile;
use crate::host::network::{Network, SocketAddrUse};
use crate::host::resolver::Resolver;
use crate::{WasiCtx, WasiCtxBuilder};

#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub(super) network: Network,
    pub(super) initial_cwd: Option<String>,
    pub(super) max_random_size: u64,
    max_resources: usize,
}

impl Default for Options {
    /// The limits are Wasmtime's.
    fn default() -> Self {
        Self { network: Network::default(), initial_cwd: None, max_random_size: 64 << 20, max_resources: 1_000_000 }
    }
}

#[derive(Default)]
pub(crate) struct State {
    pub(super) options: Options,
    /// Never locked. The mutex only keeps the context `Sync`, as it is without this feature.
    table: Mutex<ResourceTable>,
    /// Preview 1's descriptors own these files, so that a module's `fd_close` really closes one. A component cannot close them.
    pub(super) stdio: [Weak<OpenFile>; 3],
    pub(super) folders: Vec<(Weak<OpenFile>, Arc<[u8]>)>,
    /// The memory that the guest's directory streams hold, in bytes.
    pub(super) listed_bytes: usize,
}

impl State {
    pub(crate) fn new(
        mut options: Options,
        deterministic: bool,
        stdio: &[Arc<OpenFile>; 3],
        folders: &[(Arc<OpenFile>, Arc<[u8]>)],
    ) -> Self {
        if deterministic {
            options.network = Network::default();
        }
        let mut table = ResourceTable::new();
        table.set_max_capacity(options.max_resources);
        Self {
            options,
            table: table.into(),
            stdio: stdio.each_ref().map(Arc::downgrade),
            folders: folders.iter().map(|(dir, name)| (Arc::downgrade(dir), name.clone())).collect(),
            listed_bytes: 0,
        }
    }

    pub(super) fn table(&mut self) -> &mut ResourceTable {
        self.table_and_network().0
    }

    pub(super) fn table_and_network(&mut self) -> (&mut ResourceTable, &Network) {
        (self.table.get_mut().unwrap_or_else(PoisonError::into_inner), &self.options.network)
    }
}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("State").field("options", &self.options).finish_non_exhaustive()
    }
}

impl WasiCtx {
    /// The values behind a component's handles. Other interfaces keep theirs here too.
    pub fn table(&mut self) -> &mut ResourceTable {
        self.p2.table()
    }
}

/// What only a component can be given.
impl WasiCtxBuilder {
    /// Lets a component use TCP and UDP with every address that the process can reach. Looking up names is
    /// [granted apart](Self::allow_ip_name_lookup).
    pub fn inherit_network(&mut self) -> &mut Self {
        self.socket_addr_check(|_, _| true)
    }

    /// Lets a component use TCP and UDP with the addresses for which `check` gives `true`. The rest are `access-denied`.
    pub fn socket_addr_check(
        &mut self,
        check: impl Fn(SocketAddr, SocketAddrUse) -> bool + Send + Sync + 'static,
    ) -> &mut Self {
        self.p2.network.check = Some(Arc::new(check));
        self
    }

    /// Lets a component look up any name, with the host's resolver. A name can carry data out.
    pub fn allow_ip_name_lookup(&mut self, enable: bool) -> &mut Self {
        self.p2.network.resolver = enable.then(Resolver::default);
        self
    }

    /// Whether a component may make TCP sockets. By default it may once addresses are granted. This grants none itself.
    pub fn allow_tcp(&mut self, enable: bool) -> &mut Self {
        self.p2.network.tcp = Some(enable);
        self
    }

    /// The same for UDP.
    pub fn allow_udp(&mut self, enable: bool) -> &mut Self {
        self.p2.network.udp = Some(enable);
        self
    }

    /// Tells a component which of its own paths to start in. It grants no access.
    pub fn initial_cwd(&mut self, path: impl Into<String>) -> &mut Self {
        self.p2.initial_cwd = Some(path.into());
        self
    }

    /// The most files, streams, sockets and other resources that a component may hold at once. One more ends its run. The
    /// default is 1,000,000.
    pub fn max_resources(&mut self, limit: usize) -> &mut Self {
        self.p2.max_resources = limit;
        self
    }

    /// The most random bytes that a component may ask for in one call. More ends its run. The default is 64 MiB.
    pub fn max_random_size(&mut self, bytes: u64) -> &mut Self {
        self.p2.max_random_size = bytes;
        self
    }
}
