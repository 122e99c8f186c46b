//! Which cores a thread may use, and which suit one that must stay out of the ticks' way.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

const MAX_CORES: usize = libc::CPU_SETSIZE as usize;

/// For each core, the threads of this library that are pinned to it and spin.
static SPINNERS: [AtomicU32; MAX_CORES] = [const { AtomicU32::new(0) }; MAX_CORES];

/// How many of this process's [`Role::Tick`](crate::Role::Tick) threads are on a core.
pub fn spinners_on(core: usize) -> u32 {
    SPINNERS.get(core).map_or(0, |count| count.load(Relaxed))
}

pub(crate) fn forget_spinners() {
    SPINNERS.iter().for_each(|count| count.store(0, Relaxed));
}

/// Counts as a spinner on its core until it is dropped. One that is made ahead of its thread keeps the
/// threads that start meanwhile off the core.
pub struct Spinner(usize);

impl Spinner {
    /// Starts counting on `core`. It does not pin the calling thread.
    pub fn on(core: usize) -> Self {
        SPINNERS.get(core).map(|count| count.fetch_add(1, Relaxed));
        Self(core)
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        SPINNERS.get(self.0).map(|count| count.fetch_sub(1, Relaxed));
    }
}

/// The cores that the calling thread may use, in rising order.
pub fn allowed_cores() -> Vec<usize> {
    cores_of(0)
}

fn empty_set() -> libc::cpu_set_t {
    // SAFETY: a set is an array of integers.
    unsafe { std::mem::zeroed() }
}

fn cores_of(thread: libc::pid_t) -> Vec<usize> {
    let mut set = empty_set();
    // SAFETY: the set is as large as is said. A failure leaves it empty.
    unsafe { libc::sched_getaffinity(thread, size_of_val(&set), &mut set) };
    // SAFETY: the set has a bit for each of these cores.
    (0..MAX_CORES).filter(|&core| unsafe { libc::CPU_ISSET(core, &set) }).collect()
}

/// Confines the calling thread to those of `cores` that the system lets it use, and tells whether there are
/// any.
pub(crate) fn move_to(cores: impl IntoIterator<Item = usize>) -> bool {
    let mut set = empty_set();
    for core in cores.into_iter().filter(|&core| core < MAX_CORES) {
        // SAFETY: the set has a bit for this core.
        unsafe { libc::CPU_SET(core, &mut set) };
    }
    // SAFETY: the set is as large as is said.
    unsafe { libc::sched_setaffinity(0, size_of_val(&set), &set) == 0 }
}

/// Moves a new thread, which has inherited its starter's cores, away from those where ticks are handled.
///
/// A starter with several cores is not pinned, and its cores are the user's choice, so the thread stays among
/// them. From a starter with one core it goes to the first of these that has a core left: the main thread's
/// cores, those that are not isolated, and all.
pub(crate) fn move_aside() {
    let is_free = |core: &usize| spinners_on(*core) == 0;
    let inherited = allowed_cores();
    let &[pinned] = &inherited[..] else {
        move_to(inherited.into_iter().filter(is_free));
        return;
    };
    let isolated = isolated_cores();
    let choices = [
        cores_of(std::process::id() as libc::pid_t),
        (0..MAX_CORES).filter(|core| !isolated.contains(core)).collect(),
        (0..MAX_CORES).collect(),
    ];
    let elsewhere = choices.iter().map(|cores| cores.iter().copied().filter(|&core| core != pinned));
    let _ = elsewhere.clone().any(|cores| move_to(cores.filter(is_free))) || elsewhere.clone().any(move_to);
}

/// The cores that the kernel keeps for pinned threads. It lists them like `2-5,8`.
fn isolated_cores() -> Vec<usize> {
    let list = std::fs::read_to_string("/sys/devices/system/cpu/isolated").unwrap_or_default();
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.trim().split(',').filter_map(range).flatten().collect()
}
