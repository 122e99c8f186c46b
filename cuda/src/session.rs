//! One model's memory on a device, and the transfers and bursts that go round the mailbox.

use crate::device::{Address, Arguments, Device, Mapped, Queue};
use crate::mailbox::{self, Mailboxes, Slot};
use crate::program::{Burst, HEADER_LEN, Program, Rings};
use crate::watch::Watch;
use crate::{Error, Options};
use attick_models::{Graph, Plan, State};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Each team polls the host's memory, and they share one bus.
const MAX_TEAMS: usize = 16;
const MAX_STREAMS: usize = 1 << 20;
const MIN_STAGING_BYTES: usize = 1 << 20;

pub(crate) struct Session {
    pub plan: Plan,
    pub watch: Watch,
    pub mailboxes: Mailboxes,
    pub arguments: Arguments,
    rings: Rings,
    burst: Burst,
    /// Copies from ordinary memory would block with no deadline. Its holder also holds the transfer queue.
    staging: Mutex<Mapped>,
    pub device: Box<dyn Device>,
}

impl Session {
    pub fn new(
        mut device: Box<dyn Device>,
        graph: &Graph,
        options: &Options,
        pause: fn(),
    ) -> Result<Self, Error> {
        let streams = options.max_streams;
        if !(1..=MAX_STREAMS).contains(&streams) {
            return Err(Error::Limit(format!(
                "expected 1 to {MAX_STREAMS} streams on a GPU, found {streams}"
            )));
        }
        let (program, teams) =
            Program::choose(graph, options.half, options.team, device.card(), |program| {
                device.load(program, streams.min(MAX_TEAMS))
            })?;
        let Program { plan, weights, vectors, rings, mailbox, relay_bytes, burst, .. } = program;
        // Every count and every stamp in the relays starts as if that exchange had just been made.
        let relays = options.first_sequence.to_ne_bytes().repeat(teams * relay_bytes / 4);
        let vectors = bytemuck::cast_slice(&vectors);
        let mail = device.map(teams * mailbox.words * 8)?;
        let burst_bytes = 4 * (HEADER_LEN + burst.rows * plan.input.len.max(plan.output.len));
        let staging = Mutex::new(device.map(burst_bytes.max(MIN_STAGING_BYTES))?);
        let arguments = Arguments {
            weights: device.allocate(weights.len())?,
            vectors: device.allocate(vectors.len())?,
            states: device.allocate(streams * plan.workers * rings.bytes)?,
            mailboxes: mail.address,
            relays: device.allocate(relays.len())?,
            burst: device.allocate(burst.bytes)?,
            lease_ns: options.lease.min(Options::MAX_LEASE).as_nanos() as u64,
            ..Arguments::default()
        };
        if burst.parts > 0 {
            device.record_burst(arguments)?;
        }
        let watch = Watch::new(options.clock.clone(), options.deadline, pause);
        // SAFETY: the memory is new, and lives as long as the device beside it.
        let mailboxes = unsafe { Mailboxes::new(mail, mailbox, options.first_sequence) };
        let session = Self { plan, watch, mailboxes, arguments, rings, burst, staging, device };
        let uploads =
            [(arguments.weights, &weights[..]), (arguments.vectors, vectors), (arguments.relays, &relays)];
        let uploaded = uploads.into_iter().try_for_each(|(to, bytes)| session.transfer()?.upload(to, bytes));
        match uploaded {
            Ok(()) => Ok(session),
            Err(error) => {
                // A copy may still be queued, and freeing its memory would wait for it.
                std::mem::forget(session);
                Err(error)
            }
        }
    }

    fn transfer(&self) -> Result<Transfer<'_>, Error> {
        let staging = self.staging.lock().unwrap_or_else(PoisonError::into_inner);
        self.watch.check()?;
        Ok(Transfer { session: self, staging })
    }

    fn state_bytes(&self) -> usize {
        self.plan.workers * self.rings.bytes
    }

    fn state_address(&self, slot: &Slot) -> Address {
        self.arguments.states + u64::from(slot.index) * self.state_bytes() as u64
    }

    /// The slot must be settled.
    pub fn save(&self, slot: &Slot, position: u64) -> Result<State, Error> {
        let mut bytes = vec![0; self.state_bytes()];
        self.transfer()?.download(self.state_address(slot), &mut bytes)?;
        Ok(self.plan.save(position, |place| self.rings.read(&bytes, place)))
    }

    /// A state as the device stores it.
    pub fn encode(&self, state: &State) -> Result<Vec<u8>, Error> {
        let mut bytes = vec![0; self.state_bytes()];
        self.plan.restore(state, |place, number| self.rings.write(&mut bytes, place, number))?;
        Ok(bytes)
    }

    /// The slot must be settled.
    pub fn restore(&self, slot: &Slot, encoded: &[u8]) -> Result<(), Error> {
        self.transfer()?.upload(self.state_address(slot), &encoded[..self.state_bytes()])
    }

    /// Runs whole rows as bursts. The slot must be settled.
    pub fn run(&self, slot: &Slot, mut position: u64, rows: &[f32], out: &mut [f32]) -> Result<(), Error> {
        let (inputs, outputs, area) = (self.plan.input.len, self.plan.output.len, self.arguments.burst);
        for (rows, out) in
            rows.chunks(self.burst.rows * inputs).zip(out.chunks_mut(self.burst.rows * outputs))
        {
            let count = rows.len() / inputs;
            let header = mailbox::header(count as u32, slot, position);
            let mut transfer = self.transfer()?;
            transfer.upload(
                area,
                &[bytemuck::cast_slice::<_, u8>(&header), bytemuck::cast_slice(rows)].concat(),
            )?;
            // SAFETY: the header names a slot of this session and no more rows than a burst holds.
            self.watch.lose_on_error(unsafe { self.device.launch_burst() })?;
            transfer.download(area + self.burst.outputs_at_bytes as u64, bytemuck::cast_slice_mut(out))?;
            position = position.wrapping_add(count as u64);
        }
        Ok(())
    }
}

/// Sole use of the staging memory and the transfer queue. Addresses given to it lie in the session's memory.
struct Transfer<'a> {
    session: &'a Session,
    staging: MutexGuard<'a, Mapped>,
}

impl Transfer<'_> {
    fn staged(&mut self, len: usize) -> &mut [u8] {
        // SAFETY: the guard excludes other threads, and no copy is under way: each is waited for, and once one
        // has failed no `Transfer` is made again.
        &mut (unsafe { std::slice::from_raw_parts_mut(self.staging.address as *mut u8, self.staging.bytes) })
            [..len]
    }

    fn copy(&mut self, to: Address, from: Address, bytes: usize) -> Result<(), Error> {
        let Session { device, watch, .. } = self.session;
        // SAFETY: one range is the staging memory and the other the session's; this waits until the copy is done.
        let queued = unsafe { device.copy(to, from, bytes) };
        let is_done = || device.is_idle(Queue::Transfer).map(|is_idle| is_idle.then_some(())).transpose();
        watch.lose_on_error(queued.and_then(|()| watch.queue_wait().until(is_done)?))
    }

    fn upload(&mut self, to: Address, bytes: &[u8]) -> Result<(), Error> {
        let Mapped { address, bytes: room } = *self.staging;
        for (chunk, to) in bytes.chunks(room).zip((to..).step_by(room)) {
            self.staged(chunk.len()).copy_from_slice(chunk);
            self.copy(to, address, chunk.len())?;
        }
        Ok(())
    }

    fn download(&mut self, from: Address, bytes: &mut [u8]) -> Result<(), Error> {
        let Mapped { address, bytes: room } = *self.staging;
        for (chunk, from) in bytes.chunks_mut(room).zip((from..).step_by(room)) {
            self.copy(address, from, chunk.len())?;
            chunk.copy_from_slice(self.staged(chunk.len()));
        }
        Ok(())
    }
}
