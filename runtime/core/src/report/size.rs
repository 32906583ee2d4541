//! Byte counts as people read them.

use std::fmt;

/// Displays as `100 B`, `256 MiB` or `23.9 GiB`. It never rounds up to a whole number.
#[derive(Clone, Copy, Debug)]
pub struct Size(pub u64);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = self.0.max(1).ilog(1024);
        let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize];
        let scale = 1 << (10 * power);
        match (self.0 / scale, self.0 % scale) {
            (whole, 0) => write!(f, "{whole} {unit}"),
            (whole, rest) => write!(f, "{whole}.{} {unit}", rest * 10 / scale),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_exact_sizes_are_whole_numbers() {
        let sizes = [0, 1023, 1025, 256 << 20, (24 << 30) - 1, u64::MAX];
        assert_eq!(
            sizes.map(|bytes| Size(bytes).to_string()),
            ["0 B", "1023 B", "1.0 KiB", "256 MiB", "23.9 GiB", "15.9 EiB"]
        );
    }
}
