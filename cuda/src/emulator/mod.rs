//! A card made of CPU threads, for tests. It runs the real kernel source under the real mailbox and supervisor.

mod library;

use crate::device::{Address, Arguments, Card, Device, Mapped, Queue};
use crate::program::Program;
use crate::{Error, Options, Runner};
use attick_models::Graph;
use library::{Grid, Library};
use memmap2::MmapMut;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// Few enough to be quick, and enough for streams both to share a team and not to.
const MAX_TEAMS: usize = 2;
const PAUSE: Duration = Duration::from_micros(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Working,
    /// Kernels stand still wherever they are, until it works again.
    Stalled,
    /// Kernels end, and the queues report errors.
    Lost,
}

/// Clones are the same card.
#[derive(Clone)]
pub struct Emulator(Arc<Shared>);

#[derive(Default)]
#[repr(C)]
struct Switch {
    condition: AtomicU32,
    /// Kernels look at the condition between rounds of their schedulers.
    rounds_under_way: AtomicU32,
}

struct Shared {
    card: Card,
    switch: Switch,
    /// Also the seed of each launch's shuffle.
    launches: AtomicU64,
    memory_bytes: AtomicUsize,
}

impl Emulator {
    /// A card whose blocks may have `shared_bytes` of shared memory.
    pub fn new(shared_bytes: usize) -> Self {
        // Short bursts, so that a few rows cross from one to the next, and few blocks, which are slow here.
        let card = Card { shared_bytes, burst_rows: 20, window_blocks: 3, ..Card::H100 };
        Self(Arc::new(Shared { card, switch: Switch::default(), launches: 0.into(), memory_bytes: 0.into() }))
    }

    pub fn runner(&self, graph: &Graph, options: &Options) -> Result<Runner, Error> {
        let queues = [(); 2].map(|()| Worker::new());
        let device = Emulated {
            emulator: self.clone(),
            loaded: None,
            burst: Arguments::default(),
            queues,
            memory: Vec::new(),
        };
        // The card is a thread too, and needs the core more than a waiting caller does.
        Runner::on(Box::new(device), graph, options, || std::thread::sleep(PAUSE))
    }

    /// Once this has returned, a card that is not working gives no more answers.
    pub fn set(&self, condition: Condition) {
        self.0.switch.condition.store(condition as u32, SeqCst);
        while condition != Condition::Working && self.0.switch.rounds_under_way.load(SeqCst) > 0 {
            std::thread::sleep(PAUSE);
        }
    }

    /// The kernels started so far, each lease being one.
    pub fn launches(&self) -> u64 {
        self.0.launches.load(SeqCst)
    }

    /// What runners have allocated and not freed.
    pub fn memory_bytes(&self) -> usize {
        self.0.memory_bytes.load(SeqCst)
    }
}

impl Default for Emulator {
    fn default() -> Self {
        Self::new(Card::H100.shared_bytes)
    }
}

impl Runner {
    /// Runs the same kernel source on the CPU, thousands of times slower and with a deadline to match.
    pub fn emulated(graph: &Graph, half: bool, max_streams: usize) -> Result<Self, Error> {
        let (lease, deadline) = (Options::MAX_LEASE, Duration::from_secs(120));
        Emulator::default().runner(graph, &Options { lease, deadline, ..Options::new(half, max_streams) })
    }
}

/// A thread that does one queue's work in order, and ends when the queue is dropped.
struct Worker {
    jobs: mpsc::Sender<Box<dyn FnOnce() + Send>>,
    pending: Arc<AtomicUsize>,
}

impl Worker {
    fn new() -> Self {
        let (jobs, queued) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        let pending = Arc::new(AtomicUsize::new(0));
        let counter = pending.clone();
        std::thread::spawn(move || {
            for job in queued {
                job();
                counter.fetch_sub(1, SeqCst);
            }
        });
        Self { jobs, pending }
    }

    fn queue(&self, job: impl FnOnce() + Send + 'static) {
        self.pending.fetch_add(1, SeqCst);
        self.jobs.send(Box::new(job)).expect("the worker outlives its queue");
    }
}

struct Loaded {
    library: Library,
    resident: Grid,
    burst: Grid,
    burst_parts: u32,
}

struct Emulated {
    emulator: Emulator,
    loaded: Option<Arc<Loaded>>,
    burst: Arguments,
    queues: [Worker; 2],
    memory: Vec<MmapMut>,
}

impl Emulated {
    fn loaded(&self) -> &Arc<Loaded> {
        self.loaded.as_ref().expect("a program is loaded first")
    }

    /// # Safety
    /// The arguments must be what the kernel expects.
    unsafe fn launch(&self, queue: Queue, grid: Grid, arguments: Arguments) {
        let (emulator, loaded) = (self.emulator.clone(), self.loaded().clone());
        self.queues[queue as usize].queue(move || {
            let seed = emulator.0.launches.fetch_add(1, SeqCst);
            // SAFETY: the caller vouches for the arguments, and memory is freed only when the queues are idle.
            if let Err(fault) = unsafe { loaded.library.run(grid, &arguments, seed, &emulator.0.switch) } {
                eprintln!("an emulated kernel failed: {fault}");
                emulator.set(Condition::Lost);
            }
        });
    }

    fn filled(&mut self, bytes: usize, byte: u8) -> Result<Address, Error> {
        let mut memory = MmapMut::map_anon(bytes.max(1))
            .map_err(|error| Error::Limit(format!("the emulator has no room for {bytes} bytes: {error}")))?;
        memory.fill(byte);
        self.emulator.0.memory_bytes.fetch_add(memory.len(), SeqCst);
        let address = memory.as_mut_ptr() as Address;
        self.memory.push(memory);
        Ok(address)
    }
}

impl Device for Emulated {
    fn card(&self) -> Card {
        self.emulator.0.card
    }

    fn load(&mut self, program: &Program, teams: usize) -> Result<usize, Error> {
        let (teams, workers, burst) = (teams.min(MAX_TEAMS), program.blocks, program.burst);
        let blocks = teams * workers;
        self.loaded = Some(Arc::new(Loaded {
            library: Library::new(program)?,
            resident: Grid {
                entry: "enter_resident",
                blocks,
                together: blocks,
                shared_bytes: program.shared_bytes,
            },
            burst: Grid {
                entry: "enter_burst",
                blocks: burst.rows * workers,
                together: 1,
                shared_bytes: burst.shared_bytes,
            },
            burst_parts: burst.parts,
        }));
        Ok(teams)
    }

    /// All ones are NaN in every format.
    fn allocate(&mut self, bytes: usize) -> Result<Address, Error> {
        self.filled(bytes, 0xff)
    }

    fn map(&mut self, bytes: usize) -> Result<Mapped, Error> {
        Ok(Mapped { address: self.filled(bytes, 0)?, bytes })
    }

    fn record_burst(&mut self, arguments: Arguments) -> Result<(), Error> {
        self.burst = arguments;
        Ok(())
    }

    unsafe fn launch_resident(&self, arguments: Arguments) -> Result<(), Error> {
        // SAFETY: the caller vouches for the arguments.
        unsafe { self.launch(Queue::Resident, self.loaded().resident, arguments) };
        Ok(())
    }

    unsafe fn launch_burst(&self) -> Result<(), Error> {
        for part in 0..self.loaded().burst_parts {
            // SAFETY: the caller vouches for the memory.
            unsafe { self.launch(Queue::Transfer, self.loaded().burst, Arguments { part, ..self.burst }) };
        }
        Ok(())
    }

    unsafe fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<(), Error> {
        // SAFETY: the caller vouches for the ranges.
        let copy = move || unsafe { std::ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, bytes) };
        self.queues[Queue::Transfer as usize].queue(copy);
        Ok(())
    }

    /// Like a card, it reports a loss once the queue's kernels have ended.
    fn is_idle(&self, queue: Queue) -> Result<bool, Error> {
        let is_idle = self.queues[queue as usize].pending.load(SeqCst) == 0;
        if is_idle && self.emulator.0.switch.condition.load(SeqCst) == Condition::Lost as u32 {
            return Err(Error::Driver { call: "an emulated kernel", code: "a fault".into() });
        }
        Ok(is_idle)
    }
}

impl Drop for Emulated {
    fn drop(&mut self) {
        self.emulator.0.memory_bytes.fetch_sub(self.memory.iter().map(|memory| memory.len()).sum(), SeqCst);
    }
}
