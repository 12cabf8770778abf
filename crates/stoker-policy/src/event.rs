//! What happens in an adaptive VM, and how each thing reads in a log.

use std::fmt;
use std::ops::{BitOr, Range};
use std::time::Duration;

use stoker_profile::Countdown;

use crate::{Facts, InitialCount, Level, MethodId, Phase, Profiler, Request};

macro_rules! topics {
    ($($topic:ident $name:literal $doc:literal,)*) => {
        /// A group of events that can be asked for.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Topic {
            $(#[doc = $doc] $topic,)*
        }

        impl Topic {
            /// Every topic, with its name on a command line and what it covers.
            pub const ALL: &[(Self, &str, &str)] = &[$((Self::$topic, $name, $doc),)*];
        }
    };
}

topics! {
    Hooks "hooks" "The main events of every kind",
    HookDetails "hook-details" "Those, and each sample and each piece of code",
    Counts "counts" "Each function's initial count, and the rule that chose it",
    Compile "compile" "Expiries, the queue, compilations and evictions",
    Dlt "dlt" "On-stack replacements",
    Profiler "profiler" "Method profiles, the profiler's state and the phase",
    Cache "cache" "The code cache",
    Inline "inline" "The optimiser's decisions at calls, casts and switches",
    Counters "counters" "Each debug counter site that is inserted",
    Code "code" "The address of each piece of code",
    Listings "listings" "What the options print-ir and print-code ask for",
    Warnings "warnings" "What the user should know in any case",
}

/// A set of topics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Topics(u32);

impl Topics {
    /// The empty set.
    pub const NONE: Self = Self(0);
    /// Every topic.
    pub const ALL: Self = Self(u32::MAX);

    /// Whether the two have a topic in common.
    #[inline]
    pub fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl From<Topic> for Topics {
    #[inline]
    fn from(topic: Topic) -> Self {
        Self(1 << topic as u32)
    }
}

impl BitOr for Topics {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl FromIterator<Topic> for Topics {
    fn from_iter<I: IntoIterator<Item = Topic>>(topics: I) -> Self {
        topics.into_iter().fold(Self::NONE, |set, topic| set | topic.into())
    }
}

/// Why a method whose countdown has expired is not compiled yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// `delay` has not passed.
    Deferred,
    /// `limit` has been reached.
    Limit,
    /// There is no room within `code-limit`.
    NoRoom,
    /// Its compilation has failed or its optimised code was evicted, and it is too soon to try again.
    Retry,
    /// It would cost more than it is expected to gain.
    NotWorthIt {
        /// The time that compiling would cost the guest.
        cost: Duration,
        /// The time that it would save, if the method runs as long again.
        gain: Duration,
    },
}

/// What found a frame stuck in a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trigger {
    /// Its back-edge countdown.
    Countdown,
    /// The sampler.
    Samples,
}

/// Something that has happened. It displays as one line, without the method's name.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "each variant's line explains its fields")]
#[non_exhaustive]
pub enum Event {
    /// A module has been loaded.
    ModuleLoaded { module: u64 },
    /// The last reference to a module has gone.
    ModuleUnloaded { module: u64 },
    /// A method has been given its count.
    Initialized { method: MethodId, count: InitialCount, facts: Facts },
    /// A countdown has run out, when the method had run for about so long.
    CountExpired { method: MethodId, countdown: Countdown, spent: Duration },
    /// The method is not to be compiled yet.
    Declined { method: MethodId, why: Refusal },
    /// A compilation has been queued, behind so many others.
    Queued { request: Request, waiting: usize },
    /// A compilation has left the queue, before so many that joined it earlier.
    Started { request: Request, overtook: usize },
    /// The optimiser has made and installed so many bytes of code. For `busy` of the time that it took, it had a processor.
    Compiled { request: Request, took: Duration, busy: Duration, bytes: u32 },
    /// The optimiser has given up.
    Failed { request: Request, took: Duration, reason: &'static str },
    /// What a method's optimised code assumes has kept proving wrong.
    Misjudged { method: MethodId },
    /// A method has been pinned to its tier after repeated failures.
    Disabled { method: MethodId },
    /// Some compiler's code is at these addresses.
    Installed { method: MethodId, tier: &'static str, optimized: bool, code: Range<usize> },
    /// A method's code is to be freed.
    Evicted { method: MethodId, bytes: u64 },
    /// A frame has been found stuck in a loop.
    Stuck { request: Request, trigger: Trigger },
    /// A frame has moved into optimised code at a loop.
    Transferred { method: MethodId, offset: u32 },
    /// A method has been given a profile of so many bytes.
    Profiling { method: MethodId, bytes: u32 },
    /// A sample has found a method's unoptimised code, and perhaps cut its countdowns.
    Sampled { method: MethodId, cut: bool },
    /// The profiler has changed state.
    Profiler(Profiler),
    /// The run has entered a phase.
    Phase(Phase),
    /// A method's code has been loaded from the cache.
    CacheLoaded { method: MethodId },
    /// The cache has no code for a method that can be used.
    CacheMissed { method: MethodId, reason: &'static str },
    /// The garbage collector has run, and kept so many bytes.
    Collection { took: Duration, live_bytes: u64 },
    /// The VM is ending.
    Shutdown,
    /// Anything else that a VM has to say.
    Note { topic: Topic, method: Option<MethodId>, text: String },
}

impl Event {
    /// The method that it concerns, if any.
    pub fn method(&self) -> Option<MethodId> {
        use Event::*;
        match *self {
            Initialized { method, .. }
            | CountExpired { method, .. }
            | Declined { method, .. }
            | Misjudged { method }
            | Disabled { method }
            | Installed { method, .. }
            | Evicted { method, .. }
            | Transferred { method, .. }
            | Profiling { method, .. }
            | Sampled { method, .. }
            | CacheLoaded { method }
            | CacheMissed { method, .. } => Some(method),
            Queued { request, .. }
            | Started { request, .. }
            | Compiled { request, .. }
            | Failed { request, .. }
            | Stuck { request, .. } => Some(request.method),
            Note { method, .. } => method,
            _ => None,
        }
    }

    /// How long it took, if it is the end of some work.
    pub fn duration(&self) -> Option<Duration> {
        match *self {
            Self::Compiled { took, .. } | Self::Failed { took, .. } | Self::Collection { took, .. } => Some(took),
            _ => None,
        }
    }

    /// A word or two for its kind, and its own topic.
    pub fn kind(&self) -> (&'static str, Topic) {
        match *self {
            Self::ModuleLoaded { .. } => ("module loaded", Topic::Hooks),
            Self::ModuleUnloaded { .. } => ("module unloaded", Topic::Hooks),
            Self::Initialized { .. } => ("initialised", Topic::Counts),
            Self::CountExpired { .. } => ("count expired", Topic::Compile),
            Self::Declined { .. } => ("declined", Topic::Compile),
            Self::Queued { .. } => ("queued", Topic::Compile),
            Self::Started { .. } => ("started", Topic::Compile),
            Self::Compiled { .. } => ("compiled", Topic::Compile),
            Self::Failed { .. } => ("failed", Topic::Compile),
            Self::Misjudged { .. } => ("guards keep missing", Topic::Compile),
            Self::Disabled { .. } => ("disabled", Topic::Compile),
            Self::Installed { .. } => ("installed", Topic::Code),
            Self::Evicted { .. } => ("evicted", Topic::Compile),
            Self::Stuck { .. } => ("transfer requested", Topic::Dlt),
            Self::Transferred { .. } => ("loop transferred", Topic::Dlt),
            Self::Profiling { .. } => ("profiling", Topic::Profiler),
            Self::Sampled { .. } => ("sampled", Topic::HookDetails),
            Self::Profiler(_) => ("profiler", Topic::Profiler),
            Self::Phase(_) => ("phase", Topic::Profiler),
            Self::CacheLoaded { .. } => ("cache hit", Topic::Cache),
            Self::CacheMissed { .. } => ("cache miss", Topic::Cache),
            Self::Collection { .. } => ("collection", Topic::Hooks),
            Self::Shutdown => ("shutdown", Topic::Hooks),
            Self::Note { topic, .. } => ("note", topic),
        }
    }

    /// All the topics that it belongs to.
    pub fn topics(&self) -> Topics {
        let own = Topics::from(self.kind().1);
        match self {
            Self::Note { .. } => own,
            Self::Sampled { .. } | Self::Installed { .. } | Self::Declined { .. } | Self::Started { .. } => {
                own | Topic::HookDetails.into()
            }
            _ => own | Topic::Hooks.into() | Topic::HookDetails.into(),
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let yes = |fact| if fact { "yes" } else { "no" };
        if !matches!(self, Self::Note { .. }) {
            f.write_str(self.kind().0)?;
        }
        match self {
            Self::ModuleLoaded { module } | Self::ModuleUnloaded { module } => write!(f, " module={module}"),
            Self::Initialized { count, facts, .. } => {
                let (loopy, cache) = (yes(facts.loopy), facts.cache.unwrap_or_default());
                let code = if cache.code && cache.rejected { "rejected" } else { yes(cache.code) };
                write!(f, " {count} loopy={loopy} cached-code={code} cached-profile={}", yes(cache.profile))
            }
            Self::CountExpired { countdown: Countdown::Entries, spent, .. } => write!(f, " at=entry spent={spent:.1?}"),
            Self::CountExpired { spent, .. } => write!(f, " at=back-edge spent={spent:.1?}"),
            Self::Declined { why: Refusal::Deferred, .. } => f.write_str(" by=delay"),
            Self::Declined { why: Refusal::Limit, .. } => f.write_str(" by=limit"),
            Self::Declined { why: Refusal::NoRoom, .. } => f.write_str(" by=code-limit"),
            Self::Declined { why: Refusal::Retry, .. } => f.write_str(" by=retry"),
            Self::Declined { why: Refusal::NotWorthIt { cost, gain }, .. } => {
                write!(f, " by=cost-benefit cost={cost:.1?} gain={gain:.1?}")
            }
            Self::Queued { request, waiting } => write!(f, " {request} waiting={waiting}"),
            Self::Started { request, overtook } => write!(f, " {request} overtook={overtook}"),
            Self::Compiled { request, took, bytes, .. } => write!(f, " {request} took={took:.1?} bytes={bytes}"),
            Self::Failed { request, took, reason } => write!(f, " {request} took={took:.1?} reason={reason}"),
            Self::Installed { tier, code, .. } => {
                write!(f, " tier={tier} address={:#x} bytes={}", code.start, code.len())
            }
            Self::Evicted { bytes, .. } => write!(f, " bytes={bytes}"),
            Self::Stuck { request, trigger: Trigger::Countdown } => write!(f, " {request} trigger=countdown"),
            Self::Stuck { request, trigger: Trigger::Samples } => write!(f, " {request} trigger=samples"),
            Self::Transferred { offset, .. } => write!(f, " loop={offset}"),
            Self::Profiling { bytes, .. } => write!(f, " bytes={bytes}"),
            Self::Sampled { cut, .. } => write!(f, " cut={}", yes(*cut)),
            Self::Profiler(Profiler::On) => f.write_str(" on"),
            Self::Profiler(Profiler::GoingOff) => f.write_str(" going off"),
            Self::Profiler(Profiler::Off) => f.write_str(" off"),
            Self::Phase(Phase::Startup) => f.write_str(" start-up"),
            Self::Phase(Phase::RampUp) => f.write_str(" ramp-up"),
            Self::Phase(Phase::Steady) => f.write_str(" steady"),
            Self::Phase(Phase::Idle) => f.write_str(" idle"),
            Self::CacheMissed { reason, .. } => write!(f, " reason={reason}"),
            Self::Collection { took, live_bytes } => write!(f, " took={took:.1?} live={live_bytes}"),
            Self::Note { text, .. } => f.write_str(text),
            Self::Misjudged { .. } | Self::Disabled { .. } | Self::CacheLoaded { .. } | Self::Shutdown => Ok(()),
        }
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.entry.map_or(Ok(()), |offset| write!(f, "loop={offset} "))?;
        write!(f, "level={}", self.level)
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Hot { "hot" } else { "warm" })
    }
}
