//! The thread that keeps a resident kernel on the card, one lease after another.
//!
//! Loading a module, freeing memory and synchronising all wait for running kernels, whoever in the process asks.
//! A kernel that leaves at the end of its lease bounds that wait.

use crate::Error;
use crate::device::{Arguments, Queue};
use crate::mailbox::Control;
use crate::session::Session;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// The next lease is queued about this long before the end of the last, so that it starts with no host in between.
const LEAD: Duration = Duration::from_millis(3);
const POLL: Duration = Duration::from_micros(500);

/// Stops the kernel when dropped.
pub(crate) struct Supervisor {
    pub session: Arc<Session>,
    is_stopping: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

impl Supervisor {
    pub fn start(session: Session) -> Result<Self, Error> {
        let (session, is_stopping) = (Arc::new(session), Arc::new(AtomicBool::new(false)));
        let (own, flag) = (session.clone(), is_stopping.clone());
        let thread = thread::Builder::new()
            .name("attick-lease".into())
            .spawn(move || {
                // Streams learn of a failure from the watch.
                let _ = own.watch.lose_on_error(renew(&own, &flag));
                wind_up(own);
            })
            .map_err(|error| {
                Error::Unavailable(format!("cannot start the GPU's supervisor thread: {error}"))
            })?;
        Ok(Self { session, is_stopping, thread })
    }
}

fn renew(session: &Session, is_stopping: &AtomicBool) -> Result<(), Error> {
    let is_over = || is_stopping.load(Ordering::Relaxed) || session.watch.check().is_err();
    let mut lease = 0u32;
    while !is_over() {
        lease = lease.wrapping_add(1);
        // SAFETY: the session laid out its memory for the program that it loaded.
        unsafe { session.device.launch_resident(Arguments { lease, ..session.arguments }) }?;
        // The card may be busy for any time. Ticks have their own deadlines, and work again once it is back.
        while !session.mailboxes.have_started(lease) && !is_over() {
            session.device.is_idle(Queue::Resident)?;
            thread::park_timeout(POLL);
        }
        thread::park_timeout(Duration::from_nanos(session.arguments.lease_ns).saturating_sub(LEAD));
    }
    Ok(())
}

/// Freeing memory would wait for ever on a kernel that does not end, so then the session is leaked.
fn wind_up(session: Arc<Session>) {
    (0..session.mailboxes.teams()).for_each(|team| session.mailboxes.control(team, Control::Stop));
    let is_busy = |queue| matches!(session.device.is_idle(queue), Ok(false));
    let mut wait = session.watch.queue_wait();
    while is_busy(Queue::Resident) || is_busy(Queue::Transfer) {
        if wait.is_over() {
            return std::mem::forget(session);
        }
        thread::sleep(POLL);
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.is_stopping.store(true, Ordering::Relaxed);
        self.thread.thread().unpark();
        // Not a join: the thread may be stuck in the driver. It then keeps the session alive.
        let mut wait = self.session.watch.queue_wait();
        while !self.thread.is_finished() && !wait.is_over() {
            thread::sleep(POLL);
            self.thread.thread().unpark();
        }
    }
}
