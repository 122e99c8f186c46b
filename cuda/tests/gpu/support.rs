//! Devices, models, and rows with their right answers.

use attick_cuda::{Batch, Error, Fault, Link, Options, Runner, Stream, Team};
use attick_models::device::{DeviceBatch, DeviceStream, Run};
use attick_models::graph::{Cell, KernelAxis, Op};
use attick_models::plan::Accuracy::Exact;
use attick_models::testing::{Builder, Transformer};
use attick_models::{Comparison, Graph, ModelFile, Plan, Split, compare, reference};
use attick_stand_in::Controls;
use attick_testing::skip_for_gpu;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// Teams that split whatever can be split, however small.
pub const CLUSTER: Team = eager(4, Link::Cluster);
pub const L2: Team = eager(3, Link::L2);
pub const CLUSTERS: Team = eager(4, Link::Clusters(2));
pub const TEAMS: [Team; 3] = [Team::ONE_BLOCK, CLUSTER, L2];

pub const fn eager(workers: usize, link: Link) -> Team {
    Team { split: Split { workers, min_bytes: 0 }, link }
}

pub enum Device {
    StandIn(Controls),
    Card,
}

impl Device {
    pub fn runner(&self, graph: &Graph, options: &Options) -> Runner {
        match (Runner::with_options(graph, options), options.team, self) {
            (Err(Error::Limit(why)), Some(team), Self::Card) if why.contains("sm_90") => {
                skip_for_gpu(&why);
                let team = Some(Team { link: Link::L2, ..team });
                self.runner(graph, &Options { team, ..options.clone() })
            }
            (runner, ..) => runner.unwrap(),
        }
    }

    /// A stream on a runner of its own.
    pub fn stream(&self, graph: &Graph, team: Team) -> Stream {
        self.runner(graph, &options(team, 1)).stream().unwrap()
    }
}

/// The deadline is only there to end a test that hangs.
pub fn options(team: Team, max_streams: usize) -> Options {
    Options { team: Some(team), deadline: Duration::from_secs(120), ..Options::new(Exact, max_streams) }
}

/// Waits until a runner has that many teams. The limit is only there to end a test that hangs.
#[track_caller]
pub fn wait_for_teams(runner: &Runner, teams: usize) {
    let start = Instant::now();
    while runner.teams() < teams && start.elapsed() < Duration::from_secs(120) {
        std::thread::sleep(Duration::from_millis(1));
    }
    assert_eq!(runner.teams(), teams);
}

/// One test at a time, since a card has room for only so many resident kernels.
pub fn with_card(test: fn(&Device)) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    // Held through the test, so that the driver does not make a new context for each of its runners.
    match Runner::new(&mixed_graph(), Exact, 1) {
        Err(Error::Unavailable(why)) => skip_for_gpu(&why),
        opened => {
            let _runner = opened.unwrap();
            test(&Device::Card);
        }
    }
}

/// Attention with two heads, so that some of a team's blocks sit it out.
pub const TINY: Transformer = Transformer::new(16, 2, 1, 64, 6);

/// Three like layers, each of whose two heads can be shared by two blocks.
pub const SHARED_HEADS: Transformer = Transformer::new(16, 2, 3, 64, 10);

/// Runs rows, each with its stream and its position, as runs of one row. Returns their answers.
pub fn run_batch(
    batch: &mut Batch,
    rows: &[(usize, u64, &[f32])],
    streams: &mut [Stream],
) -> Result<Vec<Vec<f32>>, Fault> {
    let mut runs = Vec::new();
    for (first_row, &(stream, position, row)) in rows.iter().enumerate() {
        batch.input_mut(first_row).copy_from_slice(row);
        runs.push(Run { stream, position, first_row, rows: 1 });
    }
    batch.run(&runs, streams)?;
    Ok((0..rows.len()).map(|row| batch.answer(row).to_vec()).collect())
}

/// Every kind of ring. A tick taken twice, or not at all, shows in each answer after it.
pub fn mixed_graph() -> Graph {
    let mut builder = Builder::new(1, TINY.inputs);
    builder.graph = Transformer { outputs: 6, ..TINY }.graph(1);
    let inputs = [builder.graph.nodes.len() - 1, builder.weights(&[3, 6, 5])];
    let convolved = builder.graph.push(Op::Conv { axes: vec![KernelAxis::causal(3, 2)], groups: 1 }, &inputs);
    let inputs = [convolved, builder.weights(&[2, 1, 5])];
    let convolved = builder.graph.push(Op::Conv { axes: vec![KernelAxis::causal(2, 1)], groups: 5 }, &inputs);
    let inputs =
        [builder.linear(convolved, 20), builder.weights(&[5, 20]), builder.constant(&[20], 0.5, 0.5)];
    builder.graph.push(Op::Rnn { cell: Cell::Lstm }, &inputs);
    builder.graph
}

/// Seeded ticks, and the reference's answers to them.
pub struct Case {
    rows: Vec<f32>,
    want: Vec<f64>,
    inputs: usize,
    pub outputs: usize,
}

impl Case {
    pub fn new(graph: &Graph, seed: u64, ticks: usize) -> Self {
        let plan = Plan::new(graph, Split::NONE).unwrap();
        let rows = plan.random_rows(seed, ticks);
        let want = reference::answers(graph, &rows).unwrap();
        Self { rows, want, inputs: plan.input.len, outputs: plan.output.len }
    }

    /// The ticks in a model file, and PyTorch's answers.
    pub fn stored(file: &ModelFile) -> Self {
        Self {
            rows: file.check.input.clone(),
            want: file.check.answer.clone(),
            ..Self::new(&file.graph, 0, file.graph.unanswered() + 1)
        }
    }

    pub fn ticks(&self) -> usize {
        self.rows.len() / self.inputs
    }

    pub fn rows(&self, ticks: Range<usize>) -> &[f32] {
        &self.rows[ticks.start * self.inputs..ticks.end * self.inputs]
    }

    pub fn steps(&self, stream: &mut Stream, ticks: Range<usize>) -> Vec<f32> {
        let mut got = vec![f32::NAN; ticks.len() * self.outputs];
        for (row, out) in self.rows(ticks).chunks(self.inputs).zip(got.chunks_mut(self.outputs)) {
            stream.step(row, out).unwrap();
        }
        got
    }

    pub fn run(&self, stream: &mut Stream, ticks: Range<usize>) -> Vec<f32> {
        let mut got = vec![f32::NAN; ticks.len() * self.outputs];
        stream.run(self.rows(ticks), &mut got).unwrap();
        got
    }

    /// Compares the answers to the ticks from `first` on.
    pub fn compare(&self, first: usize, got: &[f32]) -> Comparison {
        compare(got, &self.want[first * self.outputs..][..got.len()], self.outputs)
    }

    #[track_caller]
    pub fn check(&self, first: usize, got: &[f32]) {
        let comparison = self.compare(first, got);
        assert!(comparison.passed(), "from tick {first}: {comparison}");
    }

    #[track_caller]
    pub fn check_steps(&self, stream: &mut Stream, ticks: Range<usize>) {
        self.check(ticks.start, &self.steps(stream, ticks));
    }
}
