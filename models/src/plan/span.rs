//! Where a stage finds its inputs and puts its output.

/// Neighbouring numbers of scratch for each row of a stage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// Where the first row starts.
    pub offset: usize,
    /// The numbers in each row.
    pub len: usize,
    /// From one row to the next. In a stream plan it is [`Plan::row_len`](super::Plan::row_len). In a window
    /// plan the rows of an input may overlap, or all be the same.
    pub stride: usize,
}

impl Span {
    /// `len` columns of each row, from `start` on.
    #[inline]
    pub const fn part(self, start: usize, len: usize) -> Self {
        Self { offset: self.offset + start, len, ..self }
    }

    /// The same span without its first `rows` rows.
    #[inline]
    pub const fn after(self, rows: usize) -> Self {
        Self { offset: self.offset + rows * self.stride, ..self }
    }

    /// From the start of the first row to the end of the last of `rows`.
    #[inline]
    pub const fn reach(self, rows: usize) -> std::ops::Range<usize> {
        self.offset..self.after(rows - 1).offset + self.len
    }

    /// Where the first row lies.
    #[inline]
    pub const fn range(self) -> std::ops::Range<usize> {
        self.offset..self.offset + self.len
    }
}
