//! One model's kernels and memory on the card.

use std::sync::{Mutex, MutexGuard, PoisonError};

use attick_models::{Graph, Plan, State};

use crate::board::Cycles;
use crate::board::{Board, MAX_TEAMS};
use crate::burst::Bursts;
use crate::driver::{Address, Allocation, Context, Gpu, Kernel, Mapped, Mapping, Priority, Queue};
use crate::error::Error;
use crate::loading::{Loaded, load};
use crate::log::log;
use crate::mailbox::{Mailboxes, Slot};
use crate::nvrtc;
use crate::options::Options;
use crate::program::{Program, Rings};
use crate::protocol::Arguments;
use crate::slots::Slots;
use crate::spare_states::SpareStates;
use crate::team::Blocks;
use crate::transfer::Transfer;
use crate::watchdog::Watchdog;

const MAX_STREAMS: usize = 1 << 20;
const STAGING_BYTES: usize = 1 << 20;
/// A run lets other threads have their turn at the card after this many bursts.
const BURSTS_A_TURN: usize = 16;
/// What the driver gives an allocation, and so what each part of one gets.
const ALIGNMENT_BYTES: usize = 256;

/// It may be dropped only when it is not [busy](Session::is_busy).
pub(crate) struct Session {
    pub plan: Plan,
    pub watchdog: Watchdog,
    pub mailboxes: Mailboxes,
    pub resident_queue: Queue,
    resident: Kernel,
    arguments: Arguments,
    rings: Rings,
    bursts: Bursts,
    /// Whether a stage needs its own last result.
    pub is_recurrent: bool,
    pub blocks: Blocks,
    board: Board,
    transfer: Mutex<Transfer>,
    pub slots: Slots,
    pub spare_states: SpareStates,
    /// One of each, since every free waits for the whole card.
    _memory: (Allocation, Mapping),
}

/// Where each of some parts starts in one block of memory, and the size of the block.
fn lay_out<const PARTS: usize>(sizes: [usize; PARTS]) -> ([u64; PARTS], usize) {
    let mut total = 0;
    let starts = sizes.map(|bytes| {
        let start = total as u64;
        total += bytes.next_multiple_of(ALIGNMENT_BYTES);
        start
    });
    (starts, total)
}

impl Session {
    pub fn new(graph: &Graph, options: &Options) -> Result<Self, Error> {
        let streams = options.max_streams;
        if !(1..=MAX_STREAMS).contains(&streams) {
            return Err(Error::Limit(format!(
                "expected 1 to {MAX_STREAMS} streams on a GPU, found {streams}"
            )));
        }
        let gpu = Gpu::find()?;
        let nvrtc = nvrtc::choose(Some(gpu.driver), Some(gpu.card.architecture))?;
        log!("{gpu}, NVRTC {}", nvrtc.version);
        let context = Context::open(&gpu)?;
        let (program, Loaded { resident, burst: burst_kernel, reservation }) =
            Program::choose(graph, options, gpu.card, |program| load(program, &gpu, nvrtc, &context))?;
        log!("loaded {program}");
        let Program { plan, blocks, weights, vectors, rings, board, layout, .. } = program;
        let mailbox = layout.mailbox;
        let burst = layout.burst;

        let max_teams = streams.min(MAX_TEAMS).min(gpu.card.most_teams(blocks.count));
        // Every count and every stamp in a team's relay starts as if that exchange had just been made.
        let team_relays =
            options.first_sequence().to_ne_bytes().repeat(max_teams * layout.relay_bytes / size_of::<u32>());
        let relays = [vec![0; size_of::<u64>() * board.words()], team_relays].concat();
        let vectors: &[u8] = bytemuck::cast_slice(&vectors);
        let states_bytes = streams * rings.stream_bytes();
        let entries_bytes = max_teams * layout.entries_bytes;
        let ([weights_at, vectors_at, relays_at, burst_at, entries_at, states_at], card_bytes) =
            lay_out([weights.len(), vectors.len(), relays.len(), burst.bytes, entries_bytes, states_bytes]);
        let allocation = Allocation::new(&context, card_bytes)?;

        let mail_bytes = max_teams * mailbox.words * size_of::<u64>();
        let ([mail_at, staging_at, places_at], mapped_bytes) =
            lay_out([mail_bytes, STAGING_BYTES, Bursts::mapped_bytes(&burst)]);
        let mapping = Mapping::new(&context, mapped_bytes)?;
        let mail = Mapped { address: mapping.address + mail_at, bytes: mail_bytes };
        let staging = Mapped { address: mapping.address + staging_at, bytes: STAGING_BYTES };

        let arguments = Arguments {
            weights: allocation.address + weights_at,
            vectors: allocation.address + vectors_at,
            states: allocation.address + states_at,
            mailboxes: mail.address,
            relays: allocation.address + relays_at,
            entries: allocation.address + entries_at,
            lease_ns: options.lease.min(Options::MAX_LEASE).as_nanos() as u64,
            ..Arguments::default()
        };
        let aside = allocation.address + burst_at;
        let burst_arguments =
            Arguments { aside, entries: aside + burst.entries_at_bytes as u64, ..arguments };
        let transfer_queue = Queue::new(&context, Priority::Lowest)?;
        let session = Self {
            is_recurrent: plan.memory().is_none(),
            plan,
            watchdog: Watchdog::new(options.clock(), options.deadline),
            // SAFETY: the memory is new, and lives as long as the session.
            mailboxes: unsafe { Mailboxes::new(mail, mailbox, options.first_sequence()) },
            // A new lease goes ahead of others' blocks that are waiting.
            resident_queue: Queue::new(&context, Priority::Highest)?,
            resident,
            arguments,
            spare_states: SpareStates::new(context.clone(), rings.stream_bytes(), streams),
            rings,
            // SAFETY: as above.
            bursts: unsafe { Bursts::new(burst_kernel, burst, burst_arguments, mapping.address + places_at) },
            blocks,
            board,
            // SAFETY: as above. An error loses the card, after which `Session::transfer` gives it to nobody.
            transfer: Mutex::new(unsafe { Transfer::new(transfer_queue, staging) }),
            slots: Slots::new(reservation, streams),
            _memory: (allocation, mapping),
        };
        session.filled([
            (arguments.weights, &weights),
            (arguments.vectors, vectors),
            (arguments.relays, &relays),
        ])
    }

    fn filled(self, contents: [(Address, &[u8]); 3]) -> Result<Self, Error> {
        match contents
            .into_iter()
            .try_for_each(|(to, bytes)| self.transfer()?.upload(&self.watchdog, to, bytes))
        {
            Ok(()) => Ok(self),
            Err(error) => {
                // A copy may still be queued, and freeing its memory would wait for it.
                std::mem::forget(self);
                Err(error)
            }
        }
    }

    /// Queues a lease of the resident kernel.
    pub fn launch(&self, lease: u32) -> Result<(), Error> {
        self.slots.admit_teams(&self.mailboxes);
        let blocks = self.slots.blocks_to_launch(&self.mailboxes);
        // SAFETY: the memory was laid out for this kernel, and the slots has no more teams than mailboxes.
        unsafe { self.resident.launch(&self.resident_queue, blocks, Arguments { lease, ..self.arguments }) }
    }

    /// Whether the card may still touch the session's memory.
    pub fn is_busy(&self) -> bool {
        let transfer = self.transfer.lock().unwrap_or_else(PoisonError::into_inner);
        [&self.resident_queue, &transfer.queue].iter().any(|queue| matches!(queue.is_idle(), Ok(false)))
    }

    fn transfer(&self) -> Result<MutexGuard<'_, Transfer>, Error> {
        let transfer = self.transfer.lock().unwrap_or_else(PoisonError::into_inner);
        self.watchdog.check()?;
        Ok(transfer)
    }

    fn state_address(&self, slot: &Slot) -> Address {
        self.arguments.states + u64::from(slot.index) * self.rings.stream_bytes() as u64
    }

    /// The slot must be flushed.
    pub fn save(&self, slot: &Slot, position: u64) -> Result<State, Error> {
        self.fetch(self.state_address(slot), position)
    }

    /// The state in a slot or in a spare state.
    pub fn fetch(&self, address: Address, position: u64) -> Result<State, Error> {
        let mut bytes = vec![0; self.rings.stream_bytes()];
        self.transfer()?.download(&self.watchdog, address, &mut bytes)?;
        Ok(self.plan.save(position, |place| self.rings.read(&bytes, place)))
    }

    /// A state as the card stores it.
    pub fn encode(&self, state: &State) -> Result<Vec<u8>, Error> {
        let mut bytes = vec![0; self.rings.stream_bytes()];
        self.plan.restore(state, |place, number| self.rings.write(&mut bytes, place, number))?;
        Ok(bytes)
    }

    /// The slot must be flushed.
    pub fn restore(&self, slot: &Slot, encoded: &[u8]) -> Result<(), Error> {
        self.transfer()?.upload(
            &self.watchdog,
            self.state_address(slot),
            &encoded[..self.rings.stream_bytes()],
        )
    }

    pub const fn has_bursts(&self) -> bool {
        self.bursts.layout.rows > 0
    }

    /// The slot must be flushed.
    pub fn run_bursts(
        &self,
        slot: &Slot,
        mut position: u64,
        rows: &[f32],
        out: &mut [f32],
    ) -> Result<(), Error> {
        let most = BURSTS_A_TURN * self.bursts.layout.rows;
        for (rows, out) in
            rows.chunks(most * self.plan.input.len).zip(out.chunks_mut(most * self.plan.output.len))
        {
            // SAFETY: the slot is one of this session's, and the caller has flushed it.
            unsafe {
                self.bursts.run(&mut *self.transfer()?, &self.watchdog, (slot.index, position), rows, out)
            }?;
            position = position.wrapping_add(most as u64);
        }
        Ok(())
    }

    /// What the kernel has counted so far, if it was built to.
    pub fn cycles(&self) -> Result<Option<Cycles>, Error> {
        let mut words = vec![0; self.board.words()];
        self.transfer()?.download(
            &self.watchdog,
            self.arguments.relays,
            bytemuck::cast_slice_mut(&mut words),
        )?;
        Ok(self.board.cycles(&words))
    }
}
