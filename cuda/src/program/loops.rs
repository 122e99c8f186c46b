//! Finds like layers in a list of statements, so that the kernel has their code once.
//!
//! Two statements are alike if they differ only in their marked numbers. A run of statements is a loop if
//! each is like the one a period later, and each marked number grows by a fixed amount from period to period.
//! The loop then does exactly what the statements did, whatever they mean.

use std::collections::HashMap;
use std::ops::Range;

use super::text::{Text, UNPLACED, VARYING, marked, rewrite};

/// With two layers a loop would save little code, and its counting is on the tick's path.
const MIN_LAYERS: usize = 3;

/// Statements `start..end`. The last layer may stop partway.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Loop {
    pub start: usize,
    pub period: usize,
    pub end: usize,
}

impl Loop {
    /// The loop that saves the most statements. Offsets that have no place yet may differ in any way.
    pub fn find(statements: &[String]) -> Option<Self> {
        let mut ids = HashMap::new();
        let mut id_of = |text: &String| {
            let bare = [VARYING, UNPLACED]
                .iter()
                .fold(text.clone(), |text, &mark| rewrite(&text, mark, |_| "?".into()));
            let next = ids.len();
            *ids.entry(bare).or_insert(next)
        };
        let shapes: Vec<_> = statements.iter().map(&mut id_of).collect();
        let numbers: Vec<_> = statements.iter().map(|text| marked(text, VARYING)).collect();
        let mut best: Option<Self> = None;
        for period in 1..=statements.len() / MIN_LAYERS {
            let repeats = |first: usize| {
                let [a, b, c] = [first, first + period, first + 2 * period];
                let is_even = |at: usize| numbers[a][at] + numbers[c][at] == 2 * numbers[b][at];
                shapes[a] == shapes[b] && shapes[b] == shapes[c] && (0..numbers[a].len()).all(is_even)
            };
            let mut start = 0;
            for first in 0..statements.len() - 2 * period {
                if !repeats(first) {
                    start = first + 1;
                    continue;
                }
                let found = Self { start, period, end: first + 2 * period + 1 };
                if found.end - start >= MIN_LAYERS * period
                    && best.is_none_or(|best| found.saved() > best.saved())
                {
                    best = Some(found);
                }
            }
        }
        best
    }

    const fn saved(&self) -> usize {
        self.end - self.start - self.period
    }

    pub const fn body(&self) -> Range<usize> {
        self.start..self.start + self.period
    }

    /// How many layers have this statement of the body.
    pub const fn layers_with(&self, index: usize) -> usize {
        (self.end - index).div_ceil(self.period)
    }

    pub const fn opening() -> &'static str {
        "#pragma unroll 1\nfor (int layer = 0;; layer++) {"
    }

    /// What follows this statement of the body, if it is the last layer's last.
    pub fn exit_after(&self, index: usize) -> String {
        match (self.end - 1 - index) % self.period {
            0 => format!("if (layer == {}) break;", self.layers_with(index) - 1),
            _ => String::new(),
        }
    }
}

/// The text for the layer that an expression gives, from those of the first two.
pub(super) fn for_layer(first: &str, second: &str, layer: &str) -> String {
    let mut later = marked(second, VARYING).into_iter();
    rewrite(first, VARYING, |number| {
        match later.next().expect("the texts are alike") as i64 - number as i64 {
            0 => number.to_string(),
            growth => format!("({number} + {layer} * {growth})"),
        }
    })
}

/// Writes statements in order, with a loop if they have one.
pub(super) fn write(statements: &[String], text: &mut Text) {
    let Some(layers) = Loop::find(statements) else {
        return statements.iter().for_each(|statement| text.lines(statement));
    };
    write(&statements[..layers.start], text);
    text.lines(Loop::opening());
    for index in layers.body() {
        text.lines(&for_layer(&statements[index], &statements[index + layers.period], "layer"));
        text.lines(&layers.exit_after(index));
    }
    text.lines("}");
    write(&statements[layers.end..], text);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(statements: &str) -> Vec<String> {
        statements.split(' ').map(String::from).collect()
    }

    #[test]
    fn the_last_layer_may_stop_partway() {
        let mut text = Text::default();
        write(&split("in a@1 b@9 a@3 b@9 a@5 b@9 a@7 out"), &mut text);
        let body = "  a(1 + layer * 2)\n  if (layer == 3) break;\n  b9\n";
        assert_eq!(text.source, format!("in\n{}\n{body}}}\nout\n", Loop::opening()));
    }

    #[test]
    fn numbers_that_grow_unevenly_end_a_loop() {
        assert_eq!(Loop::find(&split("a@1 a@2 a@4 a@8")), None);
        assert_eq!(Loop::find(&split("a@0 a@2 a@3 a@4 a@6")), Some(Loop { start: 1, period: 1, end: 4 }));
    }
}
