//! The library's threads stay out of the gateway's way: off its core, below its priority, and deaf to its
//! signals.

use std::collections::BTreeMap;
use std::fs;

use attick::{Config, Shadow};
use attick_process::allowed_cores;

use crate::child;
use crate::support::*;

#[derive(Debug, PartialEq)]
struct Placement {
    cores: Vec<usize>,
    policy: libc::c_int,
    blocked_signals: u64,
}

impl Placement {
    fn of(thread: libc::pid_t) -> Self {
        let status = fs::read_to_string(format!("/proc/self/task/{thread}/status")).unwrap();
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim();
        let range = |text: &str| {
            let ends: Vec<usize> = text.split('-').map(|end| end.parse().unwrap()).collect();
            ends[0]..=ends[ends.len() - 1]
        };
        Self {
            cores: field("Cpus_allowed_list:").split(',').flat_map(range).collect(),
            // SAFETY: the call takes only a number.
            policy: unsafe { libc::sched_getscheduler(thread) },
            blocked_signals: u64::from_str_radix(field("SigBlk:"), 16).unwrap(),
        }
    }

    fn blocks(&self, signal: libc::c_int) -> bool {
        self.blocked_signals & 1 << (signal - 1) != 0
    }
}

fn own_thread() -> libc::pid_t {
    // SAFETY: the call takes nothing.
    unsafe { libc::gettid() }
}

fn library_threads() -> BTreeMap<String, Placement> {
    let threads = fs::read_dir("/proc/self/task").unwrap().filter_map(|entry| {
        let entry = entry.unwrap();
        let name = fs::read_to_string(entry.path().join("comm")).ok()?;
        let thread = entry.file_name().to_str()?.parse().ok()?;
        Some((name.trim().strip_prefix("attick-")?.to_owned(), Placement::of(thread)))
    });
    threads.collect()
}

fn pin(thread: libc::pid_t, core: usize) {
    // SAFETY: a set is an array of integers.
    let mut set: libc::cpu_set_t = unsafe { std::mem::zeroed() };
    // SAFETY: the system has listed the core, so the set has a bit for it.
    unsafe { libc::CPU_SET(core, &mut set) };
    // SAFETY: the set is as large as is said.
    assert_eq!(unsafe { libc::sched_setaffinity(thread, size_of_val(&set), &set) }, 0);
}

/// Makes the calling thread real-time or, where that is not allowed, gives it another policy that threads
/// inherit.
fn leave_the_normal_policy() {
    let take = |policy, sched_priority| {
        // SAFETY: the parameters outlive the call.
        unsafe { libc::sched_setscheduler(0, policy, &libc::sched_param { sched_priority }) == 0 }
    };
    if !take(libc::SCHED_FIFO, 1) {
        println!("SCHED_FIFO is not allowed here, so SCHED_BATCH stands in for it");
        assert!(take(libc::SCHED_BATCH, 0));
    }
}

#[test]
fn background_threads_of_a_pinned_real_time_thread_run_elsewhere_at_normal_priority() {
    let [pinned, _, ..] = allowed_cores()[..] else { return attick_testing::skip("this needs two cores") };
    child::alone(|_| {
        let [old, new] = [1, 2].map(|seed| model(seed, TOP));
        leave_the_normal_policy();
        // The second time round, the main thread has no other core to offer either.
        for thread in [own_thread(), std::process::id() as libc::pid_t] {
            pin(thread, pinned);
            let before = Placement::of(own_thread());
            let (engine, _) = start(&old, Config { shadow: Some(Shadow::default()), ..inline() }, 1);
            engine.control().swap(&new).unwrap();

            let threads = library_threads();
            assert_eq!(Vec::from_iter(threads.keys()), ["shadow", "swap"]);
            for thread in threads.values() {
                assert!(!thread.cores.contains(&pinned) && thread.policy == libc::SCHED_OTHER, "{thread:?}");
            }
            assert_eq!(Placement::of(own_thread()), before);
        }
    });
}

#[test]
fn background_threads_keep_off_a_workers_core_and_no_thread_takes_the_hosts_signals() {
    let [_, .., last] = allowed_cores()[..] else { return attick_testing::skip("this needs two cores") };
    child::alone(|_| {
        let config = Config { worker_cores: vec![last], shadow: Some(Shadow::default()), ..inline() };
        let (engine, _) = start(&model(1, TOP), config, 1);
        engine.control().swap(&model(2, TOP)).unwrap();

        let threads = library_threads();
        assert_eq!(threads["worker"].cores, [last]);
        assert!(!threads["shadow"].cores.contains(&last) && !threads["swap"].cores.contains(&last));
        for thread in threads.values() {
            let hosts =
                [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGUSR1, libc::SIGCHLD, libc::SIGRTMIN()];
            assert!(hosts.into_iter().all(|signal| thread.blocks(signal)), "{thread:?}");
            assert!(!thread.blocks(libc::SIGSEGV));
        }
    });
}
