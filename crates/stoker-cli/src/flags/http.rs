//! What the flags let a component do with HTTP.

use std::sync::Once;

use stoker_wasi_http::HttpOptions;

use super::wasmtime::Settings;
use crate::terminal;

/// Wasmtime's buffer for a body has one chunk of this size, unless it is told otherwise.
const CHUNK_SIZE: u64 = 1 << 20;

pub fn options(settings: &Settings) -> HttpOptions {
    let mut options = HttpOptions::default();
    options.allow_outgoing(if settings.http { |_: &_| true } else { |_: &_| refuse() });
    if let Some(bytes) = settings.max_http_fields_size {
        options.max_fields_size(bytes as usize);
    }
    let chunk_size = settings.http_outgoing_body_chunk_size.unwrap_or(CHUNK_SIZE);
    options
        .body_buffer_size(chunk_size.saturating_mul(settings.http_outgoing_body_buffer_chunks.unwrap_or(1)) as usize);
    options
}

/// A guest seldom passes on why its request has failed.
fn refuse() -> bool {
    static NOTED: Once = Once::new();

    NOTED.call_once(|| terminal::note("a guest's HTTP request was denied; -S http allows them"));
    false
}
