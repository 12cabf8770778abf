//! Decides what a virtual machine should optimise, and when.
