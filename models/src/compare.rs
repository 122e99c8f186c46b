//! The one test of whether a device's answers are right.

/// The error allowed, as a share of an output's root mean square.
pub const TOLERANCE: f64 = 1e-4;
/// Allowed on top of that, so that an output near zero can pass.
const ABSOLUTE_TOLERANCE: f64 = 1e-6;

/// The place at which answers come nearest to failing, or fail worst.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Comparison {
    /// The row, counted from 0.
    pub tick: usize,
    /// The column, counted from 0.
    pub output: usize,
    /// The device's answer there.
    pub got: f64,
    /// The right answer there.
    pub want: f64,
    /// The root mean square of that output's right answers.
    pub scale: f64,
}

impl Comparison {
    /// The smallest tolerance that passes. Infinite if either side is not finite.
    pub fn tolerance_needed(&self) -> f64 {
        match (self.got - self.want).abs() - ABSOLUTE_TOLERANCE {
            excess if !excess.is_finite() => f64::INFINITY,
            excess if excess <= 0.0 => 0.0,
            excess => excess / self.scale,
        }
    }

    /// Whether the error is within [`TOLERANCE`].
    pub fn passed(&self) -> bool {
        self.tolerance_needed() <= TOLERANCE
    }

    /// The error as a share of the output's root mean square.
    pub fn relative_error(&self) -> f64 {
        if self.got == self.want { 0.0 } else { (self.got - self.want).abs() / self.scale }
    }
}

impl std::fmt::Display for Comparison {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { tick, output, got, want, .. } = self;
        write!(f, "worst error {:.1e} of the output's RMS ", self.relative_error())?;
        write!(f, "(tick {tick}, output {output}: expected {want:.7}, found {got:.7})")
    }
}

/// Compares rows of `outputs` numbers.
///
/// # Panics
/// If the two differ in length or hold no whole row: there is then nothing that could fail.
pub fn compare<T: Copy + Into<f64>>(got: &[T], want: &[f64], outputs: usize) -> Comparison {
    assert!(got.len() == want.len() && want.len().is_multiple_of(outputs), "expected equal, whole rows");
    let ticks = want.len() / outputs;
    let squares = |output| want.iter().skip(output).step_by(outputs).filter(|x| x.is_finite()).map(|x| x * x);
    let scales: Vec<_> =
        (0..outputs).map(|output| (squares(output).sum::<f64>() / ticks as f64).sqrt()).collect();
    let places = got.iter().zip(want).enumerate().map(|(at, (&got, &want))| {
        let output = at % outputs;
        Comparison { tick: at / outputs, output, got: got.into(), want, scale: scales[output] }
    });
    let badness = |place: &Comparison| (place.tolerance_needed(), (place.got - place.want).abs());
    places
        .reduce(|worst, place| if badness(&place) > badness(&worst) { place } else { worst })
        .expect("a row")
}

/// The share of rows whose largest output is another than it should be, as a classifier's choice would be.
/// `None` for a single output. A row that is not finite counts as changed.
pub fn largest_changes<T: Copy + Into<f64>>(got: &[T], want: &[f64], outputs: usize) -> Option<f64> {
    fn largest<T: Copy + Into<f64>>(row: &[T]) -> Option<usize> {
        let is_finite = row.iter().all(|&x| x.into().is_finite());
        (0..row.len()).max_by(|&a, &b| row[a].into().total_cmp(&row[b].into())).filter(|_| is_finite)
    }
    let rows = got.chunks(outputs).zip(want.chunks(outputs));
    let changed = rows.filter(|(got, want)| largest(got).is_none() || largest(got) != largest(want)).count();
    (outputs > 1).then(|| changed as f64 / (want.len() / outputs) as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_output_is_judged_on_its_own_scale() {
        let want = [1000.0, 1.0, -1000.0, -1.0];
        assert!(compare(&[1000.09, 1.0, -1000.0, -1.00009], &want, 2).passed());
        let worst = compare(&[1000.09, 1.0, -1000.0, -1.0002], &want, 2);
        assert_eq!((worst.passed(), worst.tick, worst.output), (false, 1, 1));
    }

    #[test]
    fn only_another_largest_output_or_nan_counts_as_a_change() {
        let want = [1.0, 2.0, 1.0, 2.0, 1.0, 2.0, 1.0, 2.0];
        assert_eq!(largest_changes(&[0.0, 9.0, 2.1, 2.0, 1.0, f64::NAN, 1.0, 2.0], &want, 2), Some(0.5));
        assert_eq!(largest_changes(&want, &want, 1), None);
    }

    #[test]
    fn nan_fails_on_either_side() {
        assert!(!compare(&[1.0, f64::NAN, 1.0], &[1.0, 1.0, 1.0], 1).passed());
        assert!(!compare(&[1.0, 1.0], &[1.0, f64::NAN], 1).passed());
        assert!(!compare(&[f64::INFINITY], &[f64::INFINITY], 1).passed());
    }

    #[test]
    fn an_output_of_zeros_has_only_the_absolute_allowance() {
        assert!(compare(&[9e-7], &[0.0], 1).passed());
        assert!(!compare(&[2e-6], &[0.0], 1).passed());
    }
}
