//! What the policy sees of a VM's methods, and what it asks of the VM.

use stoker_profile::Countdowns;

/// Names a method among all those of a VM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MethodId {
    /// The unit that it is loaded and unloaded with.
    pub module: u64,
    /// Its number there.
    pub index: u32,
}

/// A method of the VM's.
pub trait Method {
    /// Which it is.
    fn id(&self) -> MethodId;
    /// Its name. This is asked only if an option needs it.
    fn name(&self) -> String;
    /// Its size in bytes of source code.
    fn size(&self) -> u32;
    /// The countdowns that its unoptimised code keeps.
    fn countdowns(&self) -> &Countdowns;
}

/// A countdown that has run out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    /// On entering the method.
    Entry,
    /// On a back edge.
    Loop {
        /// Which loop, in the VM's own terms.
        offset: u32,
        /// Any number that differs between frames that exist at once, such as an address.
        frame: usize,
    },
}

/// What the VM should do at once, on the thread that reported an expiry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reaction {
    /// Go on.
    Continue,
    /// Switch the method, and this frame if it can, to unoptimised code that fills its profile.
    StartProfile,
    /// Switch back to the code that does not.
    StopProfile,
    /// Load the method's code from the cache, and tell the policy if that [fails](crate::Event::CacheMissed).
    Load,
    /// Move this frame into the code that was compiled for its loop.
    Transfer,
}

/// How hard the optimiser should try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// Compile quickly.
    Warm,
    /// Make the best code.
    Hot,
}

/// Something for the optimiser to compile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// The method.
    pub method: MethodId,
    /// The loop at which the code is to be entered, or `None` for ordinary code.
    pub entry: Option<u32>,
    /// How hard to try.
    pub level: Level,
}
