//! Machine code: where it goes, how calls reach it, what is known of each address in it, and when it is freed.
//!
//! A module's **code space** is 2 GiB at a multiple of that, so all code can reach its data, and an
//! address says which space it is in:
//!
//! ```text
//!  committed as it is used                     │ executable, and writable at a second address
//!  cells │ countdowns │ profile slots          │ hops and thunks │ unoptimised code … │ optimised code …
//! ```

mod body;
mod evict;
mod link;
mod map;
mod populate;
mod publish;
mod region;
mod space;
mod veneers;

use std::ops::Range;

pub(crate) use self::body::Body;
pub use self::body::CodeKind;
pub(crate) use self::evict::{Running, User};
pub use self::map::{CodeAt, code_at};
pub(crate) use self::map::{body_at, is_generated};
pub(crate) use self::publish::{prepare_process, prepare_thread};
pub use self::space::CodeSpace;
use crate::arch::link::BRANCH_REACH;

const MIB: usize = 1 << 20;
const SPACE_SIZE: usize = 2048 * MIB;
const DATA_SIZE: usize = 224 * MIB;
const CODE_SIZE: usize = SPACE_SIZE - DATA_SIZE;

// Places in the code are offsets from its start. No body or thunk is at zero.

/// This has room for a thunk for each of the million functions that a module may have.
const THUNKS: Range<usize> = 0..24 * MIB;
/// It ends soon enough for a branch to reach from the thunks to some optimised code. What does not fit goes among that.
const UNOPTIMIZED: Range<usize> =
    THUNKS.end..THUNKS.end + if BRANCH_REACH < CODE_SIZE { BRANCH_REACH / 2 } else { 896 * MIB };
const OPTIMIZED: Range<usize> = UNOPTIMIZED.end..THUNKS.end + 1792 * MIB;

/// Every body starts at a multiple of this, so no two share an entry of the code map.
const GRANULE: usize = 64;

const _: () = assert!(OPTIMIZED.end < CODE_SIZE && GRANULE.is_multiple_of(stoker_abi::OPTIMIZED_ALIGNMENT as usize));
