//! Random bytes: the kernel's, or the same ones in every run.

use rustix::io::retry_on_intr;
use rustix::rand::{GetRandomFlags, getrandom};

use super::error::Result;

#[derive(Debug)]
pub(crate) enum Random {
    Real { observed: bool },
    Seeded { state: u64 },
}

impl Random {
    pub(super) fn new(deterministic: bool) -> Self {
        if deterministic { Self::Seeded { state: 0 } } else { Self::Real { observed: false } }
    }

    pub(crate) fn fill(&mut self, mut bytes: &mut [u8]) -> Result {
        match self {
            Self::Real { observed } => {
                while !bytes.is_empty() {
                    *observed = true;
                    let count = retry_on_intr(|| getrandom(&mut *bytes, GetRandomFlags::empty()))?;
                    bytes = &mut bytes[count..];
                }
            }
            Self::Seeded { state } => {
                for chunk in bytes.chunks_mut(8) {
                    chunk.copy_from_slice(&split_mix_64(state).to_le_bytes()[..chunk.len()]);
                }
            }
        }
        Ok(())
    }
}

/// Spelt out so that no update of a dependency can change a profile.
fn split_mix_64(state: &mut u64) -> u64 {
    *state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let mut word = *state;
    word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ (word >> 31)
}
