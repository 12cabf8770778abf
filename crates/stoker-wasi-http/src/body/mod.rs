//! Bodies, as streams between a guest and a connection. Neither side can get more than a buffer ahead of the other.

mod incoming;
mod outgoing;
#[cfg(test)]
mod tests;

pub(crate) use self::incoming::{FutureTrailers, IncomingBody};
pub(crate) use self::outgoing::{BodyProgress, BodyReader, OutgoingBody, SizeError};
