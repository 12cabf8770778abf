//! Tests of `stoker::component`.

mod bad_values;
mod calls;
mod exercise;
mod linking;
mod loading;
mod random_values;
mod resources;
mod support;
mod typed;
mod wave;
