//! What a VM says of the things that it could count: families, their fidelity, and each place in its code.

pub(crate) mod family;
pub(crate) mod fidelity;
pub(crate) mod relocation;
pub(crate) mod site;
