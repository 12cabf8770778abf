//! Instrumented modules that have no WASI, in Node and in Chromium.
