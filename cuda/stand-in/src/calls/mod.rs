//! The driver's calls, under their own names.
#![allow(non_snake_case)]

mod context;
mod handles;
mod launches;
mod memory;
mod modules;
mod streams;
