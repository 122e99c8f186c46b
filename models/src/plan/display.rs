//! A plan as text, a line a stage.

use super::{Elementwise, General, Kind, Plan, Span};
use std::fmt::{Display, Formatter, Result};

impl Display for Span {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.pad(&format!("{}+{}", self.offset, self.len))
    }
}

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        writeln!(f, "     {:>10} = input", self.input)?;
        for (index, stage) in self.stages.iter().enumerate() {
            let inputs: Vec<_> = stage.kind.inputs().iter().map(Span::to_string).collect();
            write!(f, "{index:4} {:>10} = {} ({})", stage.output, describe(&stage.kind), inputs.join(", "))?;
            if self.workers > 1 {
                write!(f, " on {} workers", stage.workers)?;
            }
            writeln!(f)?;
        }
        write!(f, "     {:>10} is the output", self.output)
    }
}

fn describe(kind: &Kind) -> String {
    let with = |present: bool, text: &str| if present { format!(", {text}") } else { String::new() };
    let then = |activation| Option::map_or(activation, String::new(), |function| format!(", {function:?}"));
    let text = match kind {
        Kind::Linear(linear) => {
            let weights = linear.weights.of(0);
            let extras = with(linear.residual.is_some(), "residual") + &then(linear.activation);
            format!("linear {}x{} {:?}{extras}", weights.rows(), weights.columns(), weights.precision)
        }
        Kind::Norm(norm) => format!("{} norm of {}", if norm.centered { "layer" } else { "rms" }, norm.group),
        Kind::Attention(attention) => format!(
            "attention, {} heads of {}, {} key heads, band {}{}{}",
            attention.heads,
            attention.head_width(),
            attention.key_heads,
            attention.band,
            with(!attention.rope.is_empty(), "rope"),
            with(attention.bias.is_some(), "bias by age"),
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
        Kind::General(General::Gather { .. }) => "gather".into(),
        Kind::General(General::Lookup { table, .. }) => {
            format!("lookup {}x{}", table.rows(), table.columns())
        }
        Kind::General(General::Reduce { function, group, .. }) => format!("{function:?} of {group}"),
        Kind::General(General::Softmax { group, .. }) => format!("softmax of {group}"),
        Kind::Exchange(exchange) => {
            format!("exchange among {}{}", exchange.senders, with(exchange.residual.is_some(), "residual"))
        }
    };
    text.to_lowercase()
}
