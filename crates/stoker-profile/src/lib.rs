//! Method profiles and exact edge counting for any virtual machine.
