//! A dense row-major array and the operations that only move its elements.

/// Shapes are checked by [`Graph::shapes`](crate::Graph::shapes) first, so these methods panic on a misfit.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor<T> {
    /// The size of each axis.
    pub shape: Vec<usize>,
    /// The elements, with the last axis changing fastest.
    pub data: Vec<T>,
}

impl<T: Clone> Tensor<T> {
    /// Panics unless `data` has an element for each place.
    pub fn new(shape: impl Into<Vec<usize>>, data: Vec<T>) -> Self {
        let shape = shape.into();
        assert_eq!(shape.iter().product::<usize>(), data.len(), "shape {shape:?}");
        Self { shape, data }
    }

    /// Builds each element from its row-major position.
    pub fn from_fn(shape: impl Into<Vec<usize>>, element: impl FnMut(usize) -> T) -> Self {
        let shape = shape.into();
        Self { data: (0..shape.iter().product()).map(element).collect(), shape }
    }

    /// Applies `function` to each element.
    pub fn map<U>(&self, function: impl FnMut(&T) -> U) -> Tensor<U> {
        Tensor { shape: self.shape.clone(), data: self.data.iter().map(function).collect() }
    }

    /// The same elements in another shape.
    pub fn reshape(self, shape: impl Into<Vec<usize>>) -> Self {
        Self::new(shape, self.data)
    }

    /// Reorders the axes, as NumPy's `transpose` does.
    pub fn permute(&self, axes: &[usize]) -> Self {
        let strides = self.strides();
        self.view(0, axes.iter().map(|&axis| (self.shape[axis], strides[axis])))
    }

    /// Python's `start:end:step` along one axis.
    pub fn slice(&self, axis: usize, start: usize, end: usize, step: usize) -> Self {
        let mut axes: Vec<_> = self.shape.iter().copied().zip(self.strides()).collect();
        let stride = axes[axis].1;
        axes[axis] = ((end - start).div_ceil(step), stride * step.min(end));
        self.view(start * stride, axes)
    }

    /// Repeats along missing leading axes and axes of size 1, as NumPy does.
    pub fn broadcast(&self, shape: &[usize]) -> Self {
        let own =
            self.shape.iter().zip(self.strides()).map(|(&size, stride)| if size == 1 { 0 } else { stride });
        let strides = std::iter::repeat_n(0, shape.len() - self.shape.len()).chain(own);
        self.view(0, shape.iter().copied().zip(strides))
    }

    /// Joins tensors that differ in size only along `axis`.
    pub fn concat(parts: &[&Self], axis: usize) -> Self {
        let mut shape = parts[0].shape.clone();
        shape[axis] = parts.iter().map(|part| part.shape[axis]).sum();
        let mut data = Vec::with_capacity(shape.iter().product());
        for outer in 0..shape[..axis].iter().product() {
            for part in parts {
                let run: usize = part.shape[axis..].iter().product();
                data.extend_from_slice(&part.data[outer * run..][..run]);
            }
        }
        Self { shape, data }
    }

    /// Replaces `axis` by the axes of `indices`, as NumPy's `take` does.
    pub fn gather(&self, axis: usize, indices: &Tensor<usize>) -> Self {
        let run: usize = self.shape[axis + 1..].iter().product();
        let mut data = Vec::new();
        for outer in self.data.chunks(self.shape[axis] * run) {
            for index in &indices.data {
                data.extend_from_slice(&outer[index * run..][..run]);
            }
        }
        Self::new([&self.shape[..axis], &indices.shape, &self.shape[axis + 1..]].concat(), data)
    }

    /// The runs along the last axis.
    pub fn rows(&self) -> std::slice::Chunks<'_, T> {
        self.data.chunks(self.shape.last().copied().unwrap_or(1))
    }

    fn strides(&self) -> Vec<usize> {
        (1..=self.shape.len()).map(|from| self.shape[from..].iter().product()).collect()
    }

    /// Copies out the elements that `axes`, each a size and a stride, reach from `offset`.
    fn view(&self, offset: usize, axes: impl IntoIterator<Item = (usize, usize)>) -> Self {
        fn walk<T: Clone>(from: &[T], axes: &[(usize, usize)], to: &mut Vec<T>) {
            match *axes {
                [] => to.push(from[0].clone()),
                [(size, 0)] => to.extend(std::iter::repeat_n(from[0].clone(), size)),
                [(size, 1)] => to.extend_from_slice(&from[..size]),
                [(size, stride)] => to.extend((0..size).map(|i| from[i * stride].clone())),
                [(size, stride), ref inner @ ..] => {
                    (0..size).for_each(|i| walk(&from[i * stride..], inner, to))
                }
            }
        }
        let mut axes: Vec<_> = axes.into_iter().collect();
        let shape: Vec<_> = axes.iter().map(|&(size, _)| size).collect();
        let mut data = Vec::with_capacity(shape.iter().product());
        // A last axis of size 1 would make each run a single element.
        axes.retain(|&(size, _)| size != 1);
        walk(&self.data[offset..], &axes, &mut data);
        Self { shape, data }
    }
}

/// Adds leading axes of size 1, as broadcasting does.
pub(crate) fn with_rank(shape: &[usize], rank: usize) -> Vec<usize> {
    [&vec![1; rank - shape.len()], shape].concat()
}
