//! Named debug counters for any virtual machine.
