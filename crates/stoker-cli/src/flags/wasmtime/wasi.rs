//! The keys of `-S` that only a component can use.

use anyhow::{bail, ensure};
use stoker::component;
use stoker_wasi::WasiCtxBuilder;

use super::settings::Settings;

#[derive(Default, PartialEq)]
pub(super) struct ComponentWasi {
    pub inherits_network: bool,
    pub looks_up_names: bool,
    pub tcp: Option<bool>,
    pub udp: Option<bool>,
    pub cwd: Option<String>,
    pub max_resources: Option<u64>,
    pub max_random_size: Option<u64>,
    pub max_handles: Option<u64>,
    pub hostcall_fuel: Option<u64>,
}

impl ComponentWasi {
    pub fn limits_abi(&self) -> bool {
        self.max_handles.is_some() || self.hostcall_fuel.is_some()
    }

    /// A grant that a core module cannot use does no harm. A limit that would not hold it must not pass in silence.
    pub fn admit_core_module(&self) -> anyhow::Result<()> {
        for (is_given, key, advice) in [
            (self.cwd.is_some(), "cwd", "starts in its root; choose that with --dir HOST::/"),
            (self.max_resources.is_some(), "max-resources", "has only the process's limit; set it with `ulimit -n`"),
            (self.max_random_size.is_some(), "max-random-size", "has no such limit; bound the run with --timeout"),
            (self.hostcall_fuel.is_some(), "hostcall-fuel", "has no such limit; bound the run with --timeout"),
        ] {
            ensure!(!is_given, "-S {key} is only for components. A core module {advice}");
        }
        Ok(())
    }
}

impl Settings {
    /// Gives a context its network, its starting folder and its limits.
    pub fn apply_to_wasi(&self, builder: &mut WasiCtxBuilder, deterministic: bool) -> anyhow::Result<()> {
        let keys = &self.wasi;
        let grants = [
            (keys.inherits_network, "inherit-network"),
            (keys.looks_up_names, "allow-ip-name-lookup"),
            (self.http, "http"),
        ];
        if deterministic && let Some((_, key)) = grants.iter().find(|(is_granted, _)| *is_granted) {
            bail!("--deterministic cannot go with -S {key}, since the network answers differently each time");
        }

        if keys.inherits_network {
            builder.inherit_network();
        }
        builder.allow_ip_name_lookup(keys.looks_up_names);
        builder
            .allow_tcp(keys.tcp.unwrap_or(keys.inherits_network))
            .allow_udp(keys.udp.unwrap_or(keys.inherits_network));
        if let Some(path) = &keys.cwd {
            builder.initial_cwd(path);
        }
        if let Some(limit) = keys.max_resources {
            builder.max_resources(limit as usize);
        }
        if let Some(bytes) = keys.max_random_size {
            builder.max_random_size(bytes);
        }
        Ok(())
    }

    /// The limits for each store that runs a component.
    pub fn component_limits(&self) -> component::Limits {
        let mut limits = component::Limits::default();
        if let Some(handles) = self.wasi.max_handles {
            limits.max_handles = handles as usize;
        }
        if let Some(bytes) = self.wasi.hostcall_fuel {
            limits.max_lifted_bytes = bytes as usize;
        }
        limits
    }
}
