//! The built-in debug counters.

stoker_counters::families! {
    /// Every family of counters that the engine offers.
    pub const COUNTER_FAMILIES;
    OPCODE = "opcode/<mnemonic>", EXPENSIVE, "Wasm instructions executed; statically, those compiled";
    IR = "ir/<opcode>", EXORBITANT, "Instructions that the optimiser left in its IR, as compiled and as executed";
    ENTRY = "entry/(<function>)", MODERATE, "Invocations";
    YIELD_ENTRY = "yieldpoint/entry/(<function>)", MODERATE, "Prologues passed";
    YIELD_EXIT = "yieldpoint/exit/(<function>)", MODERATE, "Normal returns";
    YIELD_BACK_EDGE = "yieldpoint/backedge/(<function>)", MODERATE, "Branches back to the top of a loop";
    CALL_DIRECT = "call/direct", MODERATE, "Calls of a function that the module defines";
    CALL_INDIRECT = "call/indirect", MODERATE, "Calls through a table or a reference";
    CALL_HOST = "call/host/(<import>)", CHEAP, "Calls of an imported function";
    CALL_CROSS_TIER = "call/cross-tier", EXORBITANT, "Calls between optimised and unoptimised code";
    INLINE_ACCEPTED = "inline/accepted", MODERATE, "Calls that the optimiser inlined";
    INLINE_REFUSED = "inline/refused/<reason>", MODERATE, "Calls that it did not: cold, size, budget, depth, recursive, shape, long, invalid or excluded";
    GUARD_HIT = "guard/hit", MODERATE, "Indirect calls that led where the optimiser expected";
    GUARD_MISS = "guard/miss", CHEAP, "Guarded calls that led elsewhere";
    GUARD_TYPE_HIT = "guard/type/hit", MODERATE, "Casts that were given the type that the optimiser expected";
    GUARD_TYPE_MISS = "guard/type/miss", CHEAP, "Guarded casts that were given anything else";
    GUARD_ARM = "guard/arm", MODERATE, "Executions of br_table that a test for the usual arm settled";
    COMPILE = "compile/<tier>", FREE, "Compilations, of baseline, profiled, portable, opt or osr code";
    COMPILE_FAILED = "compile/failed/<reason>", FREE, "Optimisations that were given up";
    OSR_ENTERED = "osr/entered", FREE, "Running loops moved into optimised code";
    EVICTED = "code/evicted", FREE, "Functions whose code was freed to keep within code-limit";
    CACHE_HIT = "cache/hit", FREE, "Functions whose optimised code came from the cache";
    CACHE_MISS = "cache/miss/<reason>", FREE, "Hot functions that it had no code for: absent, stale or damaged";
    CACHE_BASELINE = "cache/baseline", FREE, "Functions whose baseline code came from the cache";
    CACHE_AHEAD = "cache/ahead", FREE, "Those that a spare core had loaded";
    PAGES_AHEAD = "pages/ahead", FREE, "Times that a spare core faulted in pages for more baseline code";
    INSTANCE_CREATED = "instance/created", FREE, "Instances made";
    INSTANCE_MAPPED = "instance/created:#mapped", FREE, "Those whose data was mapped copy-on-write";
    INSTANCE_REUSED = "instance/created:#reused", FREE, "Those that took over the address space of an earlier one";
    MEMORY_COPY = "memory/copy", CHEAP, "Executions of memory.copy";
    MEMORY_COPY_BYTES = "memory/copy:#bytes", CHEAP, "The lengths given to memory.copy";
    MEMORY_FILL = "memory/fill", CHEAP, "Executions of memory.fill";
    MEMORY_FILL_BYTES = "memory/fill:#bytes", CHEAP, "The lengths given to memory.fill";
    MEMORY_GROW = "memory/grow", FREE, "Executions of memory.grow";
    MEMORY_GROW_PAGES = "memory/grow:#pages", FREE, "The pages asked of memory.grow";
    EXCEPTION_THROW = "exception/throw/(<tag>)", CHEAP, "Exceptions thrown, or thrown again";
    EXCEPTION_CATCH = "exception/catch/(<tag>)", CHEAP, "Exceptions caught by a guest";
    GC_ALLOCATION = "gc/allocation/(<type>)", EXPENSIVE, "Structs and arrays made by instructions";
    GC_ALLOCATION_BYTES = "gc/allocation/(<type>):#bytes", EXPENSIVE, "Their sizes, headers included";
    GC_COLLECTION = "gc/collection", FREE, "Garbage collections";
    GC_MAJOR = "gc/collection:#major", FREE, "Those that were of the old objects too";
    GC_LIVE_BYTES = "gc/collection:#live", FREE, "The bytes that survived them";
    GC_FREED_BYTES = "gc/collection:#freed", FREE, "The bytes that they freed";
    GC_PAUSE = "gc/collection:#microseconds", FREE, "The time that they took";
    GUEST = "guest/<name>", CHEAP, "The guest's own counters, imported from \"stoker:counter\"";
}

/// The full name of a guest's counter. The guest's part may have parts of its own.
pub(crate) fn guest(name: &str) -> String {
    format!("{}{name}", GUEST.prefix())
}

/// The families whose sites the optimiser chooses.
pub(crate) const OF_OPTIMIZER: [stoker_counters::Family; 8] =
    [IR, INLINE_ACCEPTED, INLINE_REFUSED, GUARD_HIT, GUARD_MISS, GUARD_TYPE_HIT, GUARD_TYPE_MISS, GUARD_ARM];
