//! A plan as text, a line a stage.

use super::fused::Grid;
use super::program::Plan;
use super::stage::{Ahead, Elementwise, General, Kind, Span};
use super::window::Work;
use std::fmt::{Display, Formatter, Result};

impl Display for Span {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.pad(&format!("{}+{}", self.offset, self.len))
    }
}

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let ahead = self.window.as_ref().map_or(0, |window| window.ahead);
        if let Some(window) = &self.window {
            writeln!(f, "{}", window.work)?;
        }
        let loops = self.loops();
        for index in 0..=self.stages.len() {
            if index == ahead {
                writeln!(f, "     {:>10} = input", self.input)?;
            }
            let Some(stage) = self.stages.get(index) else { break };
            let inputs: Vec<_> = stage.kind.inputs().iter().map(Span::to_string).collect();
            write!(f, "{index:4} {:>10} = {} ({})", stage.output, describe(&stage.kind), inputs.join(", "))?;
            if self.workers > 1 {
                write!(f, " on {} workers", stage.workers)?;
            }
            if stage.rows > 1 {
                write!(f, " on {} rows", stage.rows)?;
            }
            let when = match stage.ahead {
                Ahead::Nothing if index >= ahead => "",
                Ahead::Nothing | Ahead::Whole => ", ahead",
                Ahead::Part => ", partly ahead",
            };
            let is_looped = loops.iter().any(|stages| stages.contains(&index));
            writeln!(f, "{when}{}", if is_looped { ", row by row" } else { "" })?;
        }
        write!(f, "     {:>10} is the output", self.output)
    }
}

impl Display for Work {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "multiply-adds of one tick:")?;
        let counts = [
            (self.whole, "in the whole window"),
            (self.live, "without the rows that nothing reads"),
            (self.computed, "without the rows kept from the last window"),
            (self.urgent, "once the tick has come, after working ahead"),
        ];
        for (count, meaning) in counts {
            write!(f, "\n{count:>14} {:5.1}% {meaning}", 100.0 * count as f64 / self.whole.max(1) as f64)?;
        }
        Ok(())
    }
}

fn describe(kind: &Kind) -> String {
    let with = |present: bool, text: &str| if present { format!(", {text}") } else { String::new() };
    let then = |activation| Option::map_or(activation, String::new(), |function| format!(", {function:?}"));
    let text = match kind {
        Kind::Linear(linear) => {
            let weights = linear.weights.of(0);
            let extras = with(linear.residual.is_some(), "residual") + &then(linear.activation);
            format!("linear {}x{} {}{extras}", weights.rows(), weights.columns(), weights.encoding)
        }
        Kind::Norm(norm) => format!("{} norm of {}", if norm.centered { "layer" } else { "rms" }, norm.group),
        Kind::Attention(attention) => format!(
            "attention, {} heads of {}, {} key heads, band {}{}{}",
            attention.heads,
            attention.head_width(),
            attention.key_heads,
            attention.band,
            with(!attention.rope.is_empty(), if attention.time.is_some() { "rope by time" } else { "rope" }),
            with(attention.bias.is_some(), "bias by age"),
        ),
        Kind::FullAttention(attention) => format!(
            "attention, {} heads of {}, {} key heads, {} keys{}",
            attention.heads,
            attention.query.len / attention.heads,
            attention.key_heads,
            attention.seen.iter().max().unwrap_or(&0),
            with(attention.bias.is_some(), "bias"),
        ),
        Kind::Rnn(rnn) => format!("{:?} of {}", rnn.cell, rnn.weights.rows()),
        Kind::Conv(conv) => format!(
            "conv, {} taps {} apart{}",
            conv.taps,
            conv.dilation,
            with(conv.weights.is_some(), "depthwise")
        ),
        Kind::Elementwise(Elementwise::Unary { function, .. }) => format!("{function:?}"),
        Kind::Elementwise(Elementwise::Binary { function, activation, .. }) => {
            format!("{function:?}{}", then(*activation))
        }
        Kind::Elementwise(Elementwise::Where { .. }) => "where".into(),
        Kind::Fused(fused) => {
            let Grid { groups, terms, lanes } = fused.grid;
            let operations = fused.formulas.iter().filter(|formula| !formula.operands().is_empty()).count();
            let state = if fused.updates_state() { "keeps state" } else { "reads state" };
            let summed = with(fused.outputs.iter().any(|output| output.is_summed), "summed");
            format!(
                "fused, {operations} operations on {groups}x{terms}x{lanes}{summed}{}",
                with(fused.state.is_some(), state)
            )
        }
        Kind::General(General::Gather { .. }) => "gather".into(),
        Kind::General(General::Lookup { table, .. }) => {
            format!("lookup {}x{}", table.rows(), table.columns())
        }
        Kind::General(General::Reduce { function, group, .. }) => format!("{function:?} of {group}"),
        Kind::General(General::Softmax { group, .. }) => format!("softmax of {group}"),
        Kind::General(General::Fold { function, count, .. }) => format!("{function:?} of {count} rows"),
        Kind::General(General::Matmul { left, right, .. }) => format!("matmul {}x{}", left.len, right.len),
        Kind::General(General::Shift { .. }) => "keep from the last window".into(),
        Kind::Exchange(exchange) => {
            format!("exchange among {}{}", exchange.senders, with(exchange.residual.is_some(), "residual"))
        }
    };
    text.to_lowercase()
}
