//! The resident kernel of a window plan: which block takes which row, and where the blocks have to meet.

use std::ops::Range;

use attick_models::Plan;
use attick_models::plan::{ALIGN, Dependence, General, Kind, Rnn, Span, Stage};

use super::expressions::start;
use super::lower::{product_of, recurrent_product};
use super::matrix::Layout;
use super::statements::{Writer, gates};
use super::steps::Product;
use super::text::Text;
use super::tick::{NAMES, quads, run_product};
use crate::protocol::Command;

const COMMANDS: [Command; 5] =
    [Command::Tick, Command::TickRest, Command::Skip, Command::SkipRest, Command::WorkAhead];

/// The fewest blocks, of up to `most`, that leave each as few rows as `most` would.
pub(super) fn blocks(plan: &Plan, most: usize) -> usize {
    let shared = plan.stages.iter().filter(|stage| stage.kind.dependence() != Dependence::LastResult);
    let rows = shared.map(|stage| stage.rows).max().unwrap_or(1);
    rows.div_ceil(rows.div_ceil(most))
}

pub(super) fn write(plan: &Plan, writer: &mut Writer, blocks: usize, text: &mut Text) {
    let window = plan.window.as_ref().expect("the plan is a window's");
    let is_answered = |command| matches!(command, Command::Tick | Command::TickRest);
    let runs = |command, index: usize| match command {
        Command::WorkAhead => index < window.ahead,
        Command::TickRest | Command::SkipRest if index < window.ahead => false,
        _ => is_answered(command) || plan.stages[index].feeds_later,
    };
    let meetings = COMMANDS.map(|command| (command, meetings(plan, blocks, |index| runs(command, index))));
    let with_input = mask(|command| command != Command::WorkAhead);
    let with_answer = mask(is_answered);
    text.lines(&format!(
        "Window tick(arguments);\n{NAMES}\nfloat* const spare = shared_memory() + SPARE_AT;"
    ));
    text.lines(&format!("while (tick.begin<{with_input:#b}, {with_answer:#b}>()) {{"));
    text.lines("float* const row = tick.scratch;\nif (tick.position == 0) {");
    for (span, numbers) in &window.constants {
        text.lines(&format!(
            "tick.place<{}>({}, {});",
            span.len / 4,
            writer.data.constants(numbers),
            span.offset
        ));
    }
    text.lines("tick.link.meet();\n}\nblock_sync();");
    for (index, stage) in plan.stages.iter().enumerate() {
        text.lines(&format!("// Stage {index}\nmark_cycles({});", index + 1));
        text.lines(&format!("if (tick.is_any({:#b})) {{", mask(|command| runs(command, index))));
        let meets = mask(|command| meetings.iter().any(|(of, meets)| *of == command && meets[index]));
        write_stage(
            stage,
            &StageCode::new(stage, writer),
            dealing(stage, index, blocks),
            meets,
            blocks,
            text,
        );
        text.lines("block_sync();\n}");
    }
    text.lines("tick.link.meet();\nmark_cycles(COUNTED_PARTS);");
    text.lines(&format!("if (tick.is_any({with_answer:#b})) tick.answer(row + {});", plan.output.offset));
    text.lines("add_up_cycles(tick.lease.board);\n}");
}

/// A bit for each command to which something applies.
fn mask(applies: impl Fn(Command) -> bool) -> u32 {
    COMMANDS.into_iter().filter(|&command| applies(command)).map(|command| 1 << command as u32).sum()
}

/// The blocks meet first on the commands in the mask `meets`.
fn write_stage(
    stage: &Stage,
    code: &StageCode,
    dealing: (usize, usize),
    meets: u32,
    blocks: usize,
    text: &mut Text,
) {
    let rows = stage.rows;
    let (has_rows, first_row, step) = match dealing {
        (_, 0) => ("worker == 0".into(), "0".into(), 1),
        (first, _) => {
            (format!("tick.first_row({first}) < {rows}"), format!("tick.first_row({first})"), blocks)
        }
    };
    // Weights are on their way while the blocks meet.
    if let Some((layout, addresses)) = &code.product {
        text.lines(&format!("Linear<{layout}> product;\nif ({has_rows}) product.fetch({addresses});"));
        text.lines("else product = {};");
    }
    if meets != 0 {
        text.lines(&format!("if (tick.is_any({meets:#b})) tick.link.meet();"));
    }
    text.lines(&format!("if ({has_rows}) {{\n{}", code.before));
    text.lines(&format!(
        "#pragma unroll 1\nfor (int r = {first_row}; r < {rows}; r += {step}) {{\n{}",
        code.row
    ));
    if let Some((_, addresses)) = code.product.as_ref().filter(|_| rows > step) {
        text.lines(&format!("if (r + {step} < {rows}) product.refetch({addresses});"));
    }
    text.lines(&format!("}}\n{}\n}}", code.after));
}

#[derive(Default)]
struct StageCode {
    /// The layout and the addresses of the variable `product`.
    product: Option<(Layout, String)>,
    /// The statements for each row, and those that a block needs before its first and after its last.
    row: String,
    before: String,
    after: String,
}

impl StageCode {
    fn new(stage: &Stage, writer: &mut Writer) -> Self {
        match &stage.kind {
            Kind::Linear(linear) => {
                Self::product(&product_of(linear), &quads(linear.input), &start(stage.output), writer)
            }
            Kind::Rnn(rnn) => Self::recurrent_layer(rnn, stage.output, writer),
            kind => Self { row: writer.plain(kind, stage.output), ..Self::default() },
        }
    }

    fn product(product: &Product, input: &str, output: &str, writer: &mut Writer) -> Self {
        let packed = writer.data.product(product, Layout::quickest(&product.weights), None);
        Self {
            product: Some((packed.layout, packed.addresses)),
            row: run_product("product", input, product, &format!("sums.store({output});")),
            ..Self::default()
        }
    }

    /// The state stays in `spare` from row to row, and its product with the weights follows it there.
    fn recurrent_layer(rnn: &Rnn, output: Span, writer: &mut Writer) -> Self {
        let width = rnn.weights.rows();
        let gates_at = (2 * width).next_multiple_of(4);
        writer.spare_len = writer.spare_len.max(gates_at + rnn.weights.columns());
        let ring = writer.rings.memory(rnn.ring);
        let from_state = format!("spare + {gates_at}");
        let state = format!("Quads<{width}, true>{{spare}}");
        let code = Self::product(&recurrent_product(rnn, Span::default()), &state, &from_state, writer);
        let inputs = format!("{}, {from_state}, spare", start(rnn.gates));
        let gates = gates(rnn.cell, &inputs, output, "spare[i] = value;");
        Self {
            before: format!("recall<SCOPE>({ring}, {}, spare);\nblock_sync();", rnn.restarts),
            row: format!("{}\nblock_sync();\n{gates}\nblock_sync();", code.row),
            after: format!("remember<SCOPE, true>({ring}, spare);"),
            ..code
        }
    }
}

/// The block that takes a stage's first row, and the step to the next row's block.
fn dealing(stage: &Stage, index: usize, blocks: usize) -> (usize, usize) {
    match stage.kind {
        _ if stage.kind.dependence() == Dependence::LastResult => (0, 0),
        // They depend on nothing, so they can run side by side.
        Kind::General(General::Shift { .. }) => (index % blocks, 1),
        _ => (0, 1),
    }
}

/// Who has touched a line of scratch since the blocks last met.
#[derive(Clone, Copy, PartialEq)]
enum Touch {
    None,
    ReadBy(usize),
    ReadByMany,
    WrittenBy(usize),
}

/// Whether the blocks have to meet before each stage, when only those stages run.
fn meetings(plan: &Plan, blocks: usize, runs: impl Fn(usize) -> bool) -> Vec<bool> {
    let lines = |numbers: Range<usize>| numbers.start / ALIGN..numbers.end.div_ceil(ALIGN);
    let mut touches = vec![Touch::None; plan.row_len / ALIGN];
    touches[lines(plan.input.range())].fill(Touch::WrittenBy(0));
    let meets = |(index, stage): (usize, &Stage)| {
        let (first, step) = dealing(stage, index, blocks);
        let record = |touches: &mut [Touch]| {
            let mut clashes = false;
            for row in 0..stage.rows {
                let block = (first + row * step) % blocks;
                for line in stage.kind.reads(row..row + 1).into_iter().flat_map(lines) {
                    clashes |= matches!(touches[line], Touch::WrittenBy(other) if other != block);
                    touches[line] = match touches[line] {
                        Touch::None => Touch::ReadBy(block),
                        Touch::ReadBy(other) if other != block => Touch::ReadByMany,
                        same => same,
                    };
                }
                for touch in &mut touches[lines(stage.output.after(row).range())] {
                    clashes |= ![Touch::None, Touch::ReadBy(block), Touch::WrittenBy(block)].contains(touch);
                    *touch = Touch::WrittenBy(block);
                }
            }
            clashes
        };
        let clashes = runs(index) && record(&mut touches);
        if clashes {
            touches.fill(Touch::None);
            record(&mut touches);
        }
        clashes
    };
    plan.stages.iter().enumerate().map(meets).collect()
}
