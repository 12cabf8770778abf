//! The options of sockets. Zero is an error, and any other value is brought within the kernel's range.

use std::time::Duration;

use rustix::net::sockopt;
use stoker::component::{Lift, Lower, Resource};

use super::types::{ErrorCode, Family};
use super::{Result, Socket};
use crate::p2::bind::{Failure, Interface};

/// Linux's `MAX_TCP_KEEPIDLE` and `MAX_TCP_KEEPINTVL`.
const MAX_KEEP_ALIVE_TIME: Duration = Duration::from_secs(32_767);
/// Linux's `MAX_TCP_KEEPCNT`.
const MAX_KEEP_ALIVE_COUNT: u32 = 127;

/// A resource that has options.
pub(super) trait HasOptions: 'static {
    /// The start of its methods' names.
    const METHOD: &str;

    /// The socket, if its state allows options to be used.
    fn socket(&self) -> Result<&Socket>;
}

/// Defines the method `name`, and `set-name`.
fn option<T: 'static, S: HasOptions, V: Lift + Lower + 'static>(
    it: &mut Interface<'_, T>,
    name: &str,
    read: fn(&Socket) -> Result<V>,
    write: fn(&Socket, V) -> Result,
) {
    let get = it.get;
    it.with_caller(&[S::METHOD, name].concat(), move |caller, (this,): (Resource<S>,)| {
        let socket = get(caller.data_mut()).table().get(&this)?.socket();
        Ok((Failure::split(socket.and_then(read))?,))
    });
    it.with_caller(&[S::METHOD, "set-", name].concat(), move |caller, (this, value): (Resource<S>, V)| {
        let socket = get(caller.data_mut()).table().get(&this)?.socket();
        Ok((Failure::split(socket.and_then(|socket| write(socket, value)))?,))
    });
}

/// TCP and UDP have different names for the `hop_limit`.
pub(super) fn define_common<T: 'static, S: HasOptions>(it: &mut Interface<'_, T>, hop_limit: &str) {
    option::<T, S, u8>(
        it,
        hop_limit,
        |socket| match socket.family {
            Family::Ipv4 => Ok(sockopt::ip_ttl(&socket.fd)? as u8),
            Family::Ipv6 => Ok(sockopt::ipv6_unicast_hops(&socket.fd)?),
        },
        |socket, hops| match socket.family {
            Family::Ipv4 => Ok(sockopt::set_ip_ttl(&socket.fd, nonzero(hops)?.into())?),
            Family::Ipv6 => Ok(sockopt::set_ipv6_unicast_hops(&socket.fd, Some(nonzero(hops)?))?),
        },
    );
    // Linux doubles the size that it is given, for its own records, and reports the double.
    option::<T, S, u64>(
        it,
        "receive-buffer-size",
        |socket| Ok(sockopt::socket_recv_buffer_size(&socket.fd)? as u64 / 2),
        |socket, size| Ok(sockopt::set_socket_recv_buffer_size(&socket.fd, c_int(size)? as usize)?),
    );
    option::<T, S, u64>(
        it,
        "send-buffer-size",
        |socket| Ok(sockopt::socket_send_buffer_size(&socket.fd)? as u64 / 2),
        |socket, size| Ok(sockopt::set_socket_send_buffer_size(&socket.fd, c_int(size)? as usize)?),
    );
}

pub(super) fn define_keep_alive<T: 'static, S: HasOptions>(it: &mut Interface<'_, T>) {
    option::<T, S, bool>(
        it,
        "keep-alive-enabled",
        |socket| Ok(sockopt::socket_keepalive(&socket.fd)?),
        |socket, is_on| Ok(sockopt::set_socket_keepalive(&socket.fd, is_on)?),
    );
    option::<T, S, u64>(
        it,
        "keep-alive-idle-time",
        |socket| Ok(sockopt::tcp_keepidle(&socket.fd)?.as_nanos() as u64),
        |socket, nanos| Ok(sockopt::set_tcp_keepidle(&socket.fd, keep_alive_time(nanos)?)?),
    );
    option::<T, S, u64>(
        it,
        "keep-alive-interval",
        |socket| Ok(sockopt::tcp_keepintvl(&socket.fd)?.as_nanos() as u64),
        |socket, nanos| Ok(sockopt::set_tcp_keepintvl(&socket.fd, keep_alive_time(nanos)?)?),
    );
    option::<T, S, u32>(
        it,
        "keep-alive-count",
        |socket| Ok(sockopt::tcp_keepcnt(&socket.fd)?),
        |socket, count| Ok(sockopt::set_tcp_keepcnt(&socket.fd, nonzero(count)?.min(MAX_KEEP_ALIVE_COUNT))?),
    );
}

fn nonzero<V: Default + PartialEq>(value: V) -> Result<V> {
    if value == V::default() { Err(ErrorCode::InvalidArgument.into()) } else { Ok(value) }
}

pub(super) fn c_int(value: u64) -> Result<i32> {
    Ok(nonzero(value)?.try_into().unwrap_or(i32::MAX))
}

fn keep_alive_time(nanos: u64) -> Result<Duration> {
    Ok(Duration::from_nanos(nonzero(nanos)?).clamp(Duration::from_secs(1), MAX_KEEP_ALIVE_TIME))
}
