//! How attick shares a process with the program that embeds it: its forks, its cores and its signals.
//!
//! A forked child has its parent's memory and files, but none of its other threads. [`Process`] tells a value
//! that it has woken up in such a child, [`UnforkedFile`] keeps a lock from passing to one, and a
//! [`Footprint`] keeps the fork from slowing the parent. Every thread of the library is started by
//! [`Thread::spawn`].

mod cores;
mod footprint;
mod fork;
mod pages;
mod thread;

pub use cores::{Spinner, allowed_cores, spinners_on};
pub use footprint::{Footprint, Spans};
pub use fork::{Process, UnforkedFile};
pub use thread::{Role, Thread, ThreadError};
