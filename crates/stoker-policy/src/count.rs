//! The initial count: how often a method is called before it is optimised.

use std::fmt;

use crate::{FunctionOptions, Method, Options};

/// What the VM knows of a method at its first call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    /// Whether it has a back edge.
    pub loopy: bool,
    /// Whether its module's own hints mark it hot.
    pub hinted_hot: bool,
    /// What the code cache knows of it, if there is one.
    pub cache: Option<CacheFacts>,
}

/// What a code cache knows of a method.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CacheFacts {
    /// Whether it knew the method's module before this run.
    pub warm: bool,
    /// Whether it has room for more.
    pub has_room: bool,
    /// Whether it holds the method's code.
    pub code: bool,
    /// Whether it holds its profile.
    pub profile: bool,
    /// Whether its code has been found unusable before.
    pub rejected: bool,
    /// Whether it was hot in an earlier start-up.
    pub hot_at_startup: bool,
}

/// The rule that chose a count. The first that applies does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rule {
    /// The user has excluded the method from optimisation.
    Excluded,
    /// Optimisation is deferred. The method gets another count when that is over.
    Deferred,
    /// The user gave the count.
    User,
    /// The module's hints mark the method hot.
    Hinted,
    /// The code space is highly occupied.
    Occupied,
    /// The cache holds the method's code, which is loaded when the count expires.
    Cached,
    /// It was hot in an earlier start-up.
    StartupHint,
    /// The cache is new to its module.
    ColdRun,
    /// It is library code.
    Library,
    /// No other rule applies.
    Base,
}

/// A change to a count of the library or base rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Adjustment {
    /// Raised by a hash of the name.
    Spread,
    /// Lowered, since a processor is idle.
    Early,
}

/// A method's countdowns, and why they are so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InitialCount {
    /// After how many calls it is optimised. With 0, before the first.
    pub count: u32,
    /// The budget of its back-edge countdown.
    pub loop_count: u32,
    /// The rule.
    pub rule: Rule,
    /// Whether the base rule raised the count because the method is small enough to be inlined.
    pub small: bool,
    /// Whether it did because a warm cache has no hint for the method.
    pub unhinted: bool,
    /// What was then done to the count.
    pub adjustment: Option<Adjustment>,
}

impl Rule {
    /// Whether the rule has decided that the method is worth compiling, so that no estimate need say so.
    pub(crate) fn is_eager(self) -> bool {
        matches!(self, Self::User | Self::Hinted | Self::Cached | Self::StartupHint | Self::ColdRun)
    }
}

/// The state of the run, as far as it bears on a count.
#[derive(Clone, Copy)]
pub(crate) struct Circumstances {
    pub deferred: bool,
    pub starting_up: bool,
    pub occupied: bool,
    pub idle_processor: bool,
}

const SMALL_FACTOR: u32 = 8;
const EARLY_FLOOR: u32 = 20;

pub(crate) fn choose(
    options: &Options,
    own: &FunctionOptions,
    method: &impl Method,
    facts: Facts,
    run: Circumstances,
) -> InitialCount {
    let by_shape = |plain, loopy| if facts.loopy { loopy } else { plain };
    let or_loopy = |plain, loopy: Option<u32>| loopy.filter(|_| facts.loopy).or(plain);
    let weigh = |count| options.weigh(count, method.size());
    let cache = facts.cache.unwrap_or_default();
    let base = options.base(facts.loopy, method.size());
    let is_library = || options.library.as_ref().is_some_and(|library| library.matches(&method.name()));
    let (mut small, mut unhinted) = (false, false);

    let (rule, count) = if own.exclude {
        (Rule::Excluded, u32::MAX)
    } else if run.deferred {
        (Rule::Deferred, base)
    } else if let Some(count) = or_loopy(own.count, own.bcount) {
        (Rule::User, count)
    } else if options.hints && facts.hinted_hot {
        (Rule::Hinted, 0)
    } else if options.occupancy && run.occupied {
        (Rule::Occupied, weigh(by_shape(options.high_count, options.high_bcount)))
    } else if options.loads_cached() && cache.code {
        (Rule::Cached, if cache.rejected { options.rejected_count.min(base) } else { options.scount })
    } else if options.startup_hints && run.starting_up && cache.hot_at_startup {
        (Rule::StartupHint, weigh(options.startup_count))
    } else if options.cold_run && cache.has_room && !cache.warm {
        (Rule::ColdRun, weigh(by_shape(options.cold_count, options.cold_bcount)))
    } else if let Some(count) = or_loopy(options.library_count, options.library_bcount).filter(|_| is_library()) {
        (Rule::Library, weigh(count))
    } else {
        small = !facts.loopy && method.size() <= options.small_size;
        unhinted = run.starting_up && cache.warm && !cache.hot_at_startup && options.unhinted_factor > 1;
        let factors = [(small, SMALL_FACTOR), (unhinted, options.unhinted_factor)];
        (
            Rule::Base,
            factors.iter().filter(|factor| factor.0).fold(base, |count, factor| count.saturating_mul(factor.1)),
        )
    };

    let adjustable = matches!(rule, Rule::Library | Rule::Base);
    let (adjustment, adjusted) = if adjustable && options.spread {
        let cap = by_shape(options.spread_cap, options.spread_bcap);
        (Some(Adjustment::Spread), count.saturating_add(hash(&method.name()).checked_rem(cap).unwrap_or(0)))
    } else if adjustable && options.early && run.idle_processor && count > EARLY_FLOOR {
        (Some(Adjustment::Early), scale(count, options.early_scale, 100).max(EARLY_FLOOR))
    } else {
        (None, count)
    };

    // A count that the user gave, or one that only loads code, says nothing of how long a loop should run.
    let loop_basis = if matches!(rule, Rule::User | Rule::Hinted | Rule::Cached) { base } else { adjusted };
    let loop_count = own.loop_count.unwrap_or(loop_basis.saturating_mul(options.loop_factor));
    InitialCount { count: adjusted, loop_count, rule, small, unhinted, adjustment }
}

impl Options {
    pub(crate) fn base(&self, loopy: bool, size: u32) -> u32 {
        self.weigh(if loopy { self.base_bcount } else { self.base_count }, size)
    }

    pub(crate) fn weigh(&self, count: u32, size: u32) -> u32 {
        let cost = |size: u32| size.saturating_add(self.overhead_size).max(1);
        if self.weigh_size { scale(count, cost(size), cost(self.typical_size)).max(count.min(1)) } else { count }
    }
}

pub(crate) fn scale(count: u32, times: u32, over: u32) -> u32 {
    (u64::from(count) * u64::from(times) / u64::from(over)).try_into().unwrap_or(u32::MAX)
}

fn hash(name: &str) -> u32 {
    name.bytes().fold(5381, |hash: u32, byte| hash.wrapping_mul(33).wrapping_add(byte.into()))
}

impl fmt::Display for InitialCount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "count={} loop-count={} rule={}", self.count, self.loop_count, self.rule)?;
        let changes = [
            (self.small, "+small"),
            (self.unhinted, "+unhinted"),
            (self.adjustment == Some(Adjustment::Spread), "+spread"),
            (self.adjustment == Some(Adjustment::Early), "+early"),
        ];
        changes.iter().filter(|change| change.0).try_for_each(|change| f.write_str(change.1))
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Excluded => "excluded",
            Self::Deferred => "deferred",
            Self::User => "user",
            Self::Hinted => "hinted",
            Self::Occupied => "occupied",
            Self::Cached => "cached",
            Self::StartupHint => "startup-hint",
            Self::ColdRun => "cold-run",
            Self::Library => "library",
            Self::Base => "base",
        })
    }
}
