//! One simulated day through one engine, which may be stopped and recovered on the way.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, bail, ensure};
use attick::market::recording::{itch_messages, mold_packet};
use attick::market::{Simulation, WireFormat};
use attick::{Config, Decoder, Engine, EngineError, Event, Received, Recovered, Shadow, Subscriber};

use crate::models::{EXTRA, Models, SYMBOLS, is_watched};
use crate::operator::operate;
use crate::oracle::Oracle;

const MESSAGES_A_DATAGRAM: usize = 4;
/// So many datagrams apart, memory is measured, a symbol is saved and restored, and an extra column is set.
const CHORE_DATAGRAMS: u64 = 2000;

#[derive(Debug, Default)]
pub struct Totals {
    pub ticks: u64,
    pub operator_turns: u64,
    pub checkpoints: u64,
    pub restarts: u64,
    /// Of the swapped models that answered.
    pub versions: BTreeSet<u64>,
    pub equal_to_the_oracle: u64,
    pub recomputed_in_float64: u64,
}

pub struct Day {
    pub seed: u64,
    pub ticks: u64,
    /// With any, the day has a journal.
    pub restarts: u64,
}

/// The gateway's side of a day, which outlasts its engines.
struct Gateway {
    oracle: Oracle,
    /// For each ring, each symbol's next sequence.
    sequences: Vec<Vec<u64>>,
    versions: BTreeSet<u64>,
    datagrams: u64,
    resident_mb: Vec<f64>,
}

impl Day {
    /// Gives the resident memory at even intervals.
    pub fn run(&self, models: &Models, totals: &mut Totals) -> Result<Vec<f64>> {
        let folder = tempfile::tempdir()?;
        let checkpoint = folder.path().join("checkpoint");
        let mut gateway = Gateway {
            oracle: Oracle::new(models)?,
            sequences: vec![vec![0; SYMBOLS as usize]; 1 + models.steady.len()],
            versions: BTreeSet::new(),
            datagrams: 0,
            resident_mb: Vec::new(),
        };
        let mut datagrams = datagrams(Simulation { seed: self.seed, symbols: SYMBOLS, ticks: self.ticks });
        for restarts_left in (0..=self.restarts).rev() {
            return_freed_memory();
            let (mut engine, mut decoder) = self.start(models, folder.path(), &checkpoint)?;
            let control = engine.control().clone();
            let subscribers = control.models()?.into_iter().map(|handle| handle.subscribe());
            let mut subscribers = subscribers.collect::<Result<Vec<_>, _>>()?;
            let share = self.ticks as usize / MESSAGES_A_DATAGRAM / (self.restarts as usize + 1);
            let stretch = datagrams.by_ref().take(if restarts_left == 0 { usize::MAX } else { share });
            let is_done = AtomicBool::new(false);
            totals.checkpoints += std::thread::scope(|scope| {
                let turn = &mut totals.operator_turns;
                let operator = scope.spawn(|| operate(&control, models, &checkpoint, turn, &is_done));
                let traded = gateway.trade(&mut engine, &mut decoder, &mut subscribers, stretch);
                is_done.store(true, Relaxed);
                traded.and(operator.join().expect("the operator does not panic"))
            })?;
            drop(engine);
            gateway.listen(&mut subscribers)?;
            let counters = control.counters();
            ensure!(counters.shadow_disagreements == 0, "some answers differ from the reference's");
            ensure!(counters.journal_lost_records == 0, "the disk fell behind the journal");
            totals.recomputed_in_float64 += counters.shadow_checked;
        }
        let Gateway { mut oracle, sequences, versions, resident_mb, .. } = gateway;
        ensure!(sequences.iter().all(|ring| *ring == oracle.ticks), "some ticks were never published");
        oracle.compare_swapped()?;
        totals.ticks += oracle.ticks.iter().sum::<u64>();
        totals.restarts += self.restarts;
        totals.versions.extend(versions);
        totals.equal_to_the_oracle += oracle.answers_checked;
        Ok(resident_mb)
    }

    /// A new engine or, later in the day, the one that the checkpoint and the journal give back.
    fn start(&self, models: &Models, folder: &Path, checkpoint: &Path) -> Result<(Engine, Decoder)> {
        let core =
            core_affinity::get_core_ids().and_then(|mut cores| cores.pop()).context("no core to pin to")?;
        let config = Config {
            max_symbols: Some(SYMBOLS as usize + 1),
            worker_cores: vec![core.id],
            shadow: Some(Shadow::default()),
            journal: (self.restarts > 0).then(|| folder.join("journal")),
            ..Config::default()
        };
        let Recovered { engine, mut decoders, .. } =
            Engine::recover(&models.all(), config, Some(checkpoint))?;
        if let Some(decoder) = decoders.pop() {
            return Ok((engine, decoder));
        }
        let control = engine.control();
        for model in &models.steady {
            control.add_model(model, None)?;
        }
        for symbol in 0..SYMBOLS {
            control.add_symbol(&Simulation::symbol_name(symbol))?;
        }
        let decoder = Decoder::new(control, WireFormat::Mold)?;
        Ok((engine, decoder))
    }
}

fn datagrams(simulation: Simulation) -> impl Iterator<Item = Vec<u8>> {
    let mut messages = itch_messages(simulation);
    (1..).step_by(MESSAGES_A_DATAGRAM).map_while(move |first| {
        let group: Vec<_> = messages.by_ref().take(MESSAGES_A_DATAGRAM).collect();
        (!group.is_empty()).then(|| mold_packet(first, &group))
    })
}

impl Gateway {
    fn trade(
        &mut self,
        engine: &mut Engine,
        decoder: &mut Decoder,
        subscribers: &mut [Subscriber],
        datagrams: impl Iterator<Item = Vec<u8>>,
    ) -> Result<()> {
        for datagram in datagrams {
            if self.datagrams.is_multiple_of(CHORE_DATAGRAMS) {
                self.do_chores(engine, self.datagrams / CHORE_DATAGRAMS)?;
            }
            self.datagrams += 1;
            self.oracle.take_datagram(&datagram)?;
            engine.on_bytes(decoder, &datagram, 0)?;
            self.listen(subscribers)?;
        }
        Ok(())
    }

    fn do_chores(&mut self, engine: &mut Engine, round: u64) -> Result<()> {
        self.resident_mb.push(resident_mb()?);
        let symbol = (round % u64::from(SYMBOLS)) as u32;
        // This also empties the worker's queue, which then has room for the events below.
        let saved = engine.save(symbol)?;
        if !is_watched(symbol) {
            match engine.control().restore(symbol, &saved) {
                Ok(()) | Err(EngineError::OtherModel { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        for symbol in 0..SYMBOLS {
            let event = Event::extra(symbol, 0, EXTRA, (round % 5) as f64);
            self.oracle.take_event(&event)?;
            engine.on_event(&event)?;
        }
        Ok(())
    }

    fn listen(&mut self, subscribers: &mut [Subscriber]) -> Result<()> {
        for (ring, subscriber) in subscribers.iter_mut().enumerate() {
            loop {
                let prediction = match subscriber.poll() {
                    Received::Prediction(prediction) => prediction,
                    Received::Missed(count) => bail!("missed {count} predictions"),
                    Received::Empty => break,
                };
                let next = &mut self.sequences[ring][prediction.symbol as usize];
                ensure!(prediction.sequence == *next, "expected sequence {next}, found {prediction:?}");
                *next += 1;
                if ring == 0 {
                    self.versions.insert(prediction.model_version);
                }
                if is_watched(prediction.symbol) {
                    self.oracle.check(ring, &prediction)?;
                }
            }
        }
        Ok(())
    }
}

/// A real restart is a new process. In this one, glibc would keep what the last engine's threads have freed.
/// Memory that has leaked stays, and still counts.
fn return_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it gives back only pages that no allocation uses.
    unsafe {
        libc::malloc_trim(0);
    }
}

fn resident_mb() -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
    Ok(kilobytes.context("no VmRSS line")?.trim().parse::<f64>()? / 1000.0)
}
