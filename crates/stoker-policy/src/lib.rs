#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod count;
mod event;
mod hooks;
mod map_check;
mod method;
mod options;
mod phase;
mod policy;
mod ring;

pub use count::{Adjustment, CacheFacts, Facts, InitialCount, Rule};
pub use event::{Event, Refusal, Topic, Topics, Trigger};
pub use hooks::{Hooks, Subscriber};
pub use map_check::{Heap, MapCheck, StackSlot};
pub use method::{Expiry, Level, Method, MethodId, Reaction, Request};
pub use options::{FunctionOptions, Optimizations, OptionHelp, Options, OptionsError, Overrides};
pub use phase::{Phase, Profiler};
pub use policy::Policy;
pub use ring::{Ring, Sample};
