//! Calls and stacks of Go programs.
