//! Components that are served, and that send requests, on the loopback interface.

mod client;
mod guest;
mod outgoing;
mod serving;
mod support;
