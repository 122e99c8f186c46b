//! The resident kernel of a window plan: which block takes which row, and where the blocks have to meet.

use super::stages::Code;
use super::text::Text;
use crate::protocol::Command;
use attick_models::Plan;
use attick_models::plan::{ALIGN, General, Kind, Stage, Window};
use std::ops::Range;

const COMMANDS: [Command; 5] =
    [Command::Tick, Command::TickRest, Command::Skip, Command::SkipRest, Command::WorkAhead];

/// The fewest blocks, of up to `most`, that leave each as few rows as `most` would.
pub(super) fn blocks(plan: &Plan, most: usize) -> usize {
    let shared = plan.stages.iter().filter(|stage| !matches!(stage.kind, Kind::Rnn(_)));
    let rows = shared.map(|stage| stage.rows).max().unwrap_or(1);
    rows.div_ceil(rows.div_ceil(most))
}

pub(super) fn write(plan: &Plan, window: &Window, code: &Code, blocks: usize, text: &mut Text) {
    let mask = |applies: &dyn Fn(Command) -> bool| {
        format!(
            "{:#b}",
            COMMANDS
                .into_iter()
                .filter(|&command| applies(command))
                .map(|command| 1 << command as u32)
                .sum::<u32>()
        )
    };
    let is_answered = |command| matches!(command, Command::Tick | Command::TickRest);
    let runs = |command, index: usize| match command {
        Command::WorkAhead => index < window.ahead,
        Command::TickRest | Command::SkipRest if index < window.ahead => false,
        _ => is_answered(command) || plan.stages[index].feeds_later,
    };
    let meetings = COMMANDS.map(|command| (command, meetings(plan, blocks, |index| runs(command, index))));
    let (with_input, with_answer) = (mask(&|command| command != Command::WorkAhead), mask(&is_answered));
    text.open("Window");
    text.lines(&format!(
        "while (tick.begin<{with_input}, {with_answer}>()) {{\nfloat* const row = tick.scratch;"
    ));
    text.lines("if (tick.position == 0) {");
    for ((span, _), at) in window.constants.iter().zip(&code.constants_at) {
        text.lines(&format!("tick.place<{}>(weights + {at}, {});", span.len / 4, span.offset));
    }
    text.lines("tick.meet();\n}\nblock_sync();");
    for (index, (stage, code)) in plan.stages.iter().zip(&code.stages).enumerate() {
        text.stage(index);
        text.lines(&format!("if (tick.is_any({})) {{", mask(&|command| runs(command, index))));
        let meets = |command| meetings.iter().any(|(of, meets)| *of == command && meets[index]);
        let (first, step) = dealing(stage, index, blocks);
        let has_rows = if step == 0 {
            "worker == 0".into()
        } else {
            format!("tick.first_row({first}) < {}", stage.rows)
        };
        // Weights are on their way while the blocks meet.
        if let Some(product) = &code.product {
            text.lines(&format!(
                "{}\nif ({has_rows}) {}\nelse {} = {{}};",
                product.declaration, product.fetch, product.name
            ));
        }
        if COMMANDS.into_iter().any(meets) {
            text.lines(&format!("if (tick.is_any({})) tick.meet();", mask(&meets)));
        }
        let (start, step) =
            if step == 0 { ("0".into(), 1) } else { (format!("tick.first_row({first})"), blocks) };
        text.lines(&format!("if ({has_rows}) {{\n{}", code.before));
        text.lines(&format!(
            "#pragma unroll 1\nfor (int r = {start}; r < {}; r += {step}) {{\n{}",
            stage.rows, code.run
        ));
        if let Some(product) = code.product.as_ref().filter(|_| stage.rows > step) {
            text.lines(&format!(
                "if (r + {step} < {}) {}",
                stage.rows,
                product.fetch.replace(".fetch", ".refetch")
            ));
        }
        text.lines(&format!("}}\n{}", code.after));
        text.lines("}\nblock_sync();\n}");
    }
    text.lines("tick.meet();");
    text.answer(&format!("if (tick.is_any({with_answer})) tick.answer(row + {});", plan.output.offset));
    text.lines("}");
}

/// The block that takes a stage's first row, and the step to the next row's block.
fn dealing(stage: &Stage, index: usize, blocks: usize) -> (usize, usize) {
    match stage.kind {
        Kind::Rnn(_) => (0, 0),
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
