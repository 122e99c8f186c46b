//! The cells of a column of numbers.

use half::f16;

use super::floats::{shortest_of_double, shortest_of_half, shortest_of_single};
use super::record::Record;
use crate::decode::number::Number;

/// A cell of a column of numbers.
#[derive(Clone, Copy)]
pub enum Value {
    Null,
    Integer(i64),
    Half(f16),
    Single(f32),
    Double(f64),
}

impl Value {
    /// `None` if it is null or not finite.
    #[inline(always)]
    pub fn number(self) -> Option<Number> {
        match self {
            Self::Null => None,
            Self::Integer(value) => Some(value.into()),
            Self::Half(value) => shortest_of_half(value),
            Self::Single(value) => shortest_of_single(value),
            Self::Double(value) => shortest_of_double(value),
        }
    }

    /// NaN if it is null.
    #[inline(always)]
    pub fn single(self) -> f32 {
        match self {
            Self::Null => f32::NAN,
            Self::Integer(value) => value as f64 as f32,
            Self::Half(value) => value.to_f32(),
            Self::Single(value) => value,
            Self::Double(value) => value as f32,
        }
    }

    /// Adds the text that the cell would have in CSV.
    pub fn write(self, unit_ns: Option<i64>, cells: &mut Record) {
        match self {
            Self::Null => cells.push(b""),
            Self::Integer(value) => match unit_ns {
                Some(unit_ns) => {
                    cells.push(format!("{}ns", i128::from(value) * i128::from(unit_ns)).as_bytes())
                }
                None => cells.push(itoa::Buffer::new().format(value).as_bytes()),
            },
            Self::Half(value) => Self::Single(value.to_f32()).write(unit_ns, cells),
            Self::Single(value) => cells.push(zmij::Buffer::new().format(value).as_bytes()),
            Self::Double(value) => cells.push(zmij::Buffer::new().format(value).as_bytes()),
        }
    }
}

/// Which kind of [`Value`] some bits are.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Tag {
    Null,
    Integer,
    Half,
    Single,
    Double,
}

/// The kinds lie apart from the bits, so that a column of float64 is a plain array of them.
#[derive(Default)]
pub struct Values {
    tags: Vec<Tag>,
    /// A null has those of a NaN.
    bits: Vec<u64>,
}

impl Values {
    #[inline(always)]
    pub fn push(&mut self, value: Value) {
        let (tag, bits) = encode(value);
        self.tags.push(tag);
        self.bits.push(bits);
    }

    #[inline(always)]
    pub fn extend<T>(&mut self, items: &[T], convert: impl Fn(&T) -> Value) {
        self.tags.extend(items.iter().map(|item| encode(convert(item)).0));
        self.bits.extend(items.iter().map(|item| encode(convert(item)).1));
    }

    /// Empties the column and gives its memory, to be filled and [put back](Self::put_doubles).
    pub fn take_memory(&mut self) -> Vec<f64> {
        self.clear();
        bytemuck::cast_vec(std::mem::take(&mut self.bits))
    }

    /// Makes these the column's cells, with no copy.
    pub fn put_doubles(&mut self, values: Vec<f64>) {
        self.tags.clear();
        self.tags.resize(values.len(), Tag::Double);
        self.bits = bytemuck::cast_vec(values);
    }

    /// Moves the cells apart, to the rows that `is_present` marks, and makes the other rows null. There must be
    /// a cell for each of those rows.
    #[inline]
    pub fn insert_nulls(&mut self, is_present: impl ExactSizeIterator<Item = bool> + DoubleEndedIterator) {
        let (null_tag, null_bits) = encode(Value::Null);
        let mut unmoved = self.len();
        self.tags.resize(is_present.len(), null_tag);
        self.bits.resize(is_present.len(), null_bits);
        let (tags, bits) = (&mut self.tags[..], &mut self.bits[..]);
        for (row, is_present) in is_present.enumerate().rev() {
            if unmoved == 0 || unmoved > row {
                break;
            }
            if is_present {
                unmoved -= 1;
                tags[row] = std::mem::replace(&mut tags[unmoved], null_tag);
                bits[row] = std::mem::replace(&mut bits[unmoved], null_bits);
            }
        }
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Option<Value> {
        Some(decode(*self.tags.get(row)?, *self.bits.get(row)?))
    }

    pub fn iter(&self) -> impl Iterator<Item = Value> {
        self.tags.iter().zip(&self.bits).map(|(&tag, &bits)| decode(tag, bits))
    }

    /// The float64 nearest to what each cell means, or NaN for a null. They are written to `spare` unless
    /// they are stored so.
    #[inline]
    pub fn doubles<'a>(&'a self, spare: &'a mut Vec<f64>) -> &'a [f64] {
        // A fold has no early exit, and so becomes vector instructions.
        let are_all = |kinds: [Tag; 2]| {
            self.tags.iter().fold(true, |so_far, &tag| so_far & ((tag == kinds[0]) | (tag == kinds[1])))
        };
        if are_all([Tag::Double, Tag::Null]) {
            return bytemuck::cast_slice(&self.bits);
        }
        spare.clear();
        if are_all([Tag::Integer; 2]) {
            spare.extend(self.bits.iter().map(|&bits| bits as i64 as f64));
        } else {
            let meant = |value: Value| value.number().map_or(value.single().into(), Number::float);
            spare.extend(self.iter().map(meant));
        }
        spare
    }

    pub fn len(&self) -> usize {
        self.tags.len()
    }

    pub fn clear(&mut self) {
        self.tags.clear();
        self.bits.clear();
    }
}

#[inline(always)]
fn encode(value: Value) -> (Tag, u64) {
    match value {
        Value::Null => (Tag::Null, f64::NAN.to_bits()),
        Value::Integer(value) => (Tag::Integer, value as u64),
        Value::Half(value) => (Tag::Half, value.to_bits().into()),
        Value::Single(value) => (Tag::Single, value.to_bits().into()),
        Value::Double(value) => (Tag::Double, value.to_bits()),
    }
}

#[inline(always)]
fn decode(tag: Tag, bits: u64) -> Value {
    match tag {
        Tag::Null => Value::Null,
        Tag::Integer => Value::Integer(bits as i64),
        Tag::Half => Value::Half(f16::from_bits(bits as u16)),
        Tag::Single => Value::Single(f32::from_bits(bits as u32)),
        Tag::Double => Value::Double(f64::from_bits(bits)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nulls_go_between_the_cells_in_every_pattern() {
        for pattern in 0..1 << 6 {
            let rows = (0..6).map(|row: i32| (pattern >> row & 1 == 1).then_some(i64::from(row)));
            let mut values = Values::default();
            rows.clone().flatten().for_each(|row| values.push(Value::Integer(row)));
            values.insert_nulls(rows.clone().map(|row| row.is_some()));
            let wanted = rows.map(|row| encode(row.map_or(Value::Null, Value::Integer)));
            assert!(values.iter().map(encode).eq(wanted), "{pattern:06b}");
        }
    }
}
