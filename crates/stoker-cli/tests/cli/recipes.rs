//! The manual's recipes for the coverage of a test suite.
