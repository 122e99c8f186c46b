//! The threads that keep a resident kernel on the card, one lease after another.
//!
//! Loading a module, freeing memory and synchronising all wait for running kernels, whoever in the process
//! asks. A kernel that leaves at the end of its lease bounds that wait.
//!
//! The next lease is queued as soon as the last has started, so nothing depends on the host's timing. Any
//! call to the driver may block: a query behind a lock, or a launch until its kernel has ended, as under a
//! profiler. So there are two threads, and whichever is free makes the next launch.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::thread;
use std::time::Duration;

use attick_process::{Role, Thread};

use crate::error::Error;
use crate::log::log;
use crate::session::Session;

const THREADS: usize = 2;
const POLL: Duration = Duration::from_millis(1);

/// Stops the kernel when dropped.
pub(crate) struct Supervisor {
    shared: Arc<Shared>,
    threads: Vec<Thread>,
}

struct Shared {
    session: Session,
    is_stopping: AtomicBool,
    /// The last lease that a thread has taken it upon itself to launch. The mailbox starts as if lease 0 had
    /// run.
    last_lease: AtomicU32,
    threads_in_driver: AtomicUsize,
    threads_at_work: AtomicUsize,
}

impl Supervisor {
    pub fn start(session: Session) -> Result<Self, Error> {
        let shared = Arc::new(Shared {
            session,
            is_stopping: false.into(),
            last_lease: 0.into(),
            threads_in_driver: 0.into(),
            threads_at_work: 0.into(),
        });
        let mut supervisor = Self { shared, threads: Vec::new() };
        for _ in 0..THREADS {
            let shared = supervisor.shared.clone();
            let thread = Thread::spawn("attick-lease", Role::Background { core: None }, move || work(shared));
            let refuse = |error| Error::Unavailable(format!("the GPU has no supervisor: {error}"));
            supervisor.threads.push(thread.map_err(refuse)?);
        }
        Ok(supervisor)
    }

    #[inline]
    pub fn session(&self) -> &Session {
        &self.shared.session
    }
}

fn work(shared: Arc<Shared>) {
    shared.threads_at_work.fetch_add(1, SeqCst);
    // Streams learn of a failure from the watchdog.
    let _ = shared.session.watchdog.lose_on_error(shared.renew());
    if shared.threads_at_work.fetch_sub(1, SeqCst) == 1 {
        wind_up(shared);
    }
}

impl Shared {
    fn renew(&self) -> Result<(), Error> {
        let Session { mailboxes, watchdog, .. } = &self.session;
        while !self.is_stopping.load(SeqCst) && watchdog.check().is_ok() {
            let last = self.last_lease.load(SeqCst);
            let next = last.wrapping_add(1);
            if mailboxes.started_lease() != last {
                // The card may be busy for any time. Ticks have their own deadlines, and work again once it
                // is back.
                self.look_for_loss()?;
                thread::park_timeout(POLL);
            } else if self.last_lease.compare_exchange(last, next, SeqCst, SeqCst).is_ok() {
                self.threads_in_driver.fetch_add(1, SeqCst);
                let launched = self.session.launch(next);
                self.threads_in_driver.fetch_sub(1, SeqCst);
                launched?;
            }
            self.report_missed_deadline();
        }
        Ok(())
    }

    /// Only while the other thread is free to launch.
    fn look_for_loss(&self) -> Result<(), Error> {
        if self.threads_in_driver.compare_exchange(0, 1, SeqCst, SeqCst).is_err() {
            return Ok(());
        }
        let outcome = self.session.resident_queue.is_idle();
        self.threads_in_driver.fetch_sub(1, SeqCst);
        outcome.map(drop)
    }

    fn report_missed_deadline(&self) {
        if self.session.watchdog.take_missed_deadline() {
            log!(
                "a deadline was missed, with lease {} queued: {}",
                self.last_lease.load(SeqCst),
                self.session.mailboxes
            );
        }
    }
}

/// Freeing memory would wait for ever on a kernel that does not end, so then the session is leaked.
fn wind_up(shared: Arc<Shared>) {
    let session = &shared.session;
    shared.report_missed_deadline();
    session.mailboxes.stop();
    let mut wait = session.watchdog.queue_wait();
    while session.is_busy() {
        if wait.is_over() {
            log!("the kernel did not stop, so its memory is leaked: {}", session.mailboxes);
            return std::mem::forget(shared);
        }
        thread::sleep(POLL);
    }
    log!("stopped after {} leases", session.mailboxes.started_lease());
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.shared.is_stopping.store(true, SeqCst);
        // Not a join: a thread may be stuck in the driver. It then keeps the session alive.
        let mut wait = self.shared.session.watchdog.queue_wait();
        while !self.threads.iter().all(Thread::is_finished) && !wait.is_over() {
            self.threads.iter().for_each(Thread::unpark);
            thread::sleep(POLL);
        }
        self.threads.iter_mut().for_each(Thread::detach);
    }
}
