//! Chooses a team, and takes a plan through the passes to its source.

use std::fmt;

use attick_models::{Graph, Plan, Split};

use super::batch;
use super::data::Data;
use super::fuse::fuse;
use super::layout::{MemoryLayout, Needs, require_short};
use super::lower::lower;
use super::matrix::PACK_BYTES;
use super::prefetch::Statement;
use super::rings::Rings;
use super::scratch::Scratch;
use super::spread::spread;
use super::statements::Writer;
use super::text::Text;
use super::tick::{self, TickWriter};
use super::window;
use crate::board::Board;
use crate::card::Card;
use crate::error::Error;
use crate::log::log;
use crate::options::Options;
use crate::team::{Blocks, Team};

/// Each stage that is not like another is code of its own, and the time to compile grows faster than their
/// number.
const MAX_STAGES: usize = 1024;

const TEMPLATES: [&str; 19] = [
    include_str!("../../kernels/platform.cuh"),
    include_str!("../../kernels/numbers.cuh"),
    include_str!("../../kernels/functions.cuh"),
    include_str!("../../kernels/formats.cuh"),
    include_str!("../../kernels/groups.cuh"),
    include_str!("../../kernels/linear.cuh"),
    include_str!("../../kernels/ring.cuh"),
    include_str!("../../kernels/attention.cuh"),
    include_str!("../../kernels/link.cuh"),
    include_str!("../../kernels/exchange.cuh"),
    include_str!("../../kernels/lease.cuh"),
    include_str!("../../kernels/cycles.cuh"),
    include_str!("../../kernels/mailbox.cuh"),
    include_str!("../../kernels/resident.cuh"),
    include_str!("../../kernels/batch_rings.cuh"),
    include_str!("../../kernels/batch.cuh"),
    include_str!("../../kernels/tiles.cuh"),
    include_str!("../../kernels/batch_attention.cuh"),
    include_str!("../../kernels/window.cuh"),
];

pub(crate) struct Program {
    pub plan: Plan,
    pub blocks: Blocks,
    pub weights: Vec<u8>,
    /// Each worker's short lists, one after another.
    pub vectors: Vec<f32>,
    pub rings: Rings,
    pub board: Board,
    pub layout: MemoryLayout,
    kernels: String,
}

/// What the code of either mode comes to.
struct Code {
    blocks: Blocks,
    rings: Rings,
    data: Data,
    needs: Needs,
    /// The first of the plan's stages in each statement of a tick.
    first_stages: Vec<usize>,
    text: Text,
}

impl Program {
    /// The program for the first team that fits the card and that `accept` takes, with what that returned.
    pub fn choose<T>(
        graph: &Graph,
        options: &Options,
        card: Card,
        mut accept: impl FnMut(&Self) -> Result<T, Error>,
    ) -> Result<(Self, T), Error> {
        let plan = |split| Plan::new(graph, split)?.with_accuracy(options.accuracy);
        let unsplit = plan(Split::NONE)?;
        let teams = options.team.map_or_else(|| Team::choices(&unsplit, &card), |team| vec![team]);
        let mut refusal = None;
        for team in teams {
            let plan = if team.asks_planner(&unsplit) { plan(team.split)? } else { unsplit.clone() };
            let program = Self::new(plan, &unsplit, team, card, options.counts_cycles);
            match program.and_then(|program| accept(&program).map(|accepted| (program, accepted))) {
                Err(error @ Error::Limit(_)) => {
                    log!("passed over a team of up to {} blocks: {error}", team.split.workers);
                    refusal = Some(error);
                }
                outcome => return outcome,
            }
        }
        Err(refusal.expect("there is always a team to try"))
    }

    fn new(plan: Plan, unsplit: &Plan, team: Team, card: Card, counts_cycles: bool) -> Result<Self, Error> {
        if plan.stages.len() > MAX_STAGES {
            let found = plan.stages.len();
            return Err(Error::Limit(format!("expected up to {MAX_STAGES} stages on a GPU, found {found}")));
        }
        let Code { blocks, rings, data, mut needs, first_stages, text } = match plan.window {
            Some(_) => window_code(&plan, team),
            None => stream_code(&plan, unsplit, team, counts_cycles),
        };
        if blocks.cluster > 1 && !card.has_clusters() {
            let found = card.architecture;
            return Err(Error::Limit(format!("clusters need a card of sm_90 or later, found sm_{found}")));
        }
        require_short([data.weights.len() / PACK_BYTES])?;
        needs.inputs = plan.input.len;
        needs.outputs = plan.output.len;
        needs.vectors_len = data.vectors[0].len();
        let board = Board { counted_stages: counts_cycles.then_some(first_stages) };
        let layout = MemoryLayout::new(&needs, blocks, &rings, &board, card)?;
        let vectors = data.vectors.concat();
        Ok(Self { plan, blocks, weights: data.weights, vectors, rings, board, layout, kernels: text.source })
    }

    /// CUDA C++. It holds sizes but no weights, so a retrained model has the same source.
    pub fn source(&self) -> String {
        [self.layout.constants.as_str(), &TEMPLATES.join("\n"), &self.kernels].join("\n")
    }
}

fn stream_code(plan: &Plan, unsplit: &Plan, team: Team, counts_cycles: bool) -> Code {
    let mut steps = lower(plan);
    let blocks = spread(&mut steps, team);
    let rings = Rings::new(plan, Some(&steps));
    let ahead_groups = fuse(&steps, true);
    let tick_groups = fuse(&steps, false);
    let mut writer = Writer { rings: &rings, data: Data::new(blocks.count), spare_len: 0 };
    let prepared = tick::prepare(&steps, ahead_groups.iter().chain(&tick_groups), &mut writer);

    let tick_writer = TickWriter { steps: &steps, prepared: &prepared, writer: &writer, blocks };
    let mut ahead = tick_writer.statements(&ahead_groups);
    let mut tick = tick_writer.statements(&tick_groups);
    let texts: Vec<_> = tick.iter().map(Statement::text).collect();
    let scratch = Scratch::new(&steps, plan.input.len, &tick_groups, &texts);
    tick_writer.finish(&ahead_groups, &mut ahead, &scratch);
    tick_writer.finish(&tick_groups, &mut tick, &scratch);
    let mut data = writer.data;
    data.fill_in_places(|offset| scratch.place_of(offset));

    let mut text = Text::default();
    let batch = batch::write(unsplit, (plan, &rings), &mut data.weights, &mut text).unwrap_or_default();
    text.lines("KERNEL(1) void resident(Arguments arguments) {");
    tick::write(&ahead, &mut tick, scratch.place_of(steps.answer.offset), blocks, counts_cycles, &mut text);
    text.lines("}\nKERNEL(BURST_BLOCKS_TOGETHER) void burst(Arguments arguments) {");
    text.lines("run_batch(arguments, Burst(arguments));\n}");

    let mut needs = Needs { input_at: scratch.input_at(), row_len: scratch.len, batch, ..Needs::default() };
    needs.add_exchanges(&steps, blocks);
    let first_stages = tick_groups.iter().map(|group| steps.list[group.before.unwrap_or(group.main)].stage);
    Code { blocks, rings, data, needs, first_stages: first_stages.collect(), text }
}

fn window_code(plan: &Plan, team: Team) -> Code {
    let blocks = Blocks { count: window::blocks(plan, team.split.workers), cluster: 1 };
    let rings = Rings::new(plan, None);
    let mut writer = Writer { rings: &rings, data: Data::new(1), spare_len: 0 };
    let mut text = Text::default();
    text.lines("KERNEL(1) void resident(Arguments arguments) {");
    window::write(plan, &mut writer, blocks.count, &mut text);
    text.lines("}\nKERNEL(1) void burst(Arguments) {}");
    let Writer { mut data, spare_len, .. } = writer;
    data.fill_in_places(|offset| offset);
    let needs = Needs { input_at: plan.input.offset, spare_len, ..Needs::default() };
    Code { blocks, rings, data, needs, first_stages: (0..plan.stages.len()).collect(), text }
}

impl fmt::Display for Program {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.blocks.fmt(out)
    }
}
