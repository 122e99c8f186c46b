//! Generated source, and the two marks that stand in it until it is final.

/// Marks a number that may differ from one layer to the next, such as the place of its weights.
pub(super) const VARYING: char = '@';
/// Marks a step's offset in scratch, which has no place yet.
pub(super) const UNPLACED: char = '§';

pub(super) fn varying(number: usize) -> String {
    format!("{VARYING}{number}")
}

/// The numbers that follow a mark, in order.
pub(super) fn marked(text: &str, mark: char) -> Vec<usize> {
    text.split(mark).skip(1).map(|rest| leading_number(rest).0).collect()
}

/// Replaces each mark and its number with what `write` makes of the number.
pub(super) fn rewrite(text: &str, mark: char, mut write: impl FnMut(usize) -> String) -> String {
    let mut pieces = text.split(mark);
    let mut rewritten = pieces.next().unwrap_or_default().to_owned();
    for (number, rest) in pieces.map(leading_number) {
        rewritten.extend([&write(number), rest]);
    }
    rewritten
}

fn leading_number(text: &str) -> (usize, &str) {
    let (digits, rest) =
        text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()));
    (digits.parse().expect("a number follows each mark"), rest)
}

/// Lines for only the first `workers` of a team of `all`.
pub(super) fn on_workers(workers: usize, all: usize, lines: &str) -> String {
    if workers < all { format!("if (worker < {workers}) {{\n{lines}\n}}") } else { lines.into() }
}

/// Source that is indented by its braces.
#[derive(Default)]
pub(super) struct Text {
    pub source: String,
    depth: usize,
}

impl Text {
    /// Numbers that still have a mark stand as they are.
    pub fn lines(&mut self, lines: &str) {
        for line in lines.replace([VARYING, UNPLACED], "").lines().filter(|line| !line.is_empty()) {
            self.depth -= usize::from(line.starts_with('}'));
            self.source.extend(["  ".repeat(self.depth).as_str(), line, "\n"]);
            self.depth += usize::from(line.ends_with('{'));
        }
    }
}
