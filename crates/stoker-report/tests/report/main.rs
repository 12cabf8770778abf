//! Profiles of small modules, from their counts to their files and views.

mod counts;
mod file;
mod gate;
mod support;
mod traces;
mod views;
