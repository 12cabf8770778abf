//! Stoker's code space, memories, tables, traps and stack walks.
