//! WASI 0.2, through a component that makes whichever call a test names.

mod embedding;
mod files;
mod guest;
mod process;
mod sandbox;
mod streams;
mod tcp;
mod udp;
mod wit;
