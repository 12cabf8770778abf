//! Files, lines and inlined frames in a trap's backtrace.
