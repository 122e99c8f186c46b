//! Memory that comes straight from the system, in huge pages where it has them, and goes straight back.

use memmap2::MmapMut;
use std::io;
use std::ops::Range;

pub const HUGE_PAGE_BYTES: usize = 2 << 20;

/// Zeros that start at a huge page. The system backs each page when it is first touched.
pub struct Mapping {
    whole: MmapMut,
    range: Range<usize>,
}

impl Mapping {
    pub fn new(bytes: usize) -> io::Result<Self> {
        let whole = MmapMut::map_anon(bytes + HUGE_PAGE_BYTES)?;
        let start = whole.as_ptr().align_offset(HUGE_PAGE_BYTES);
        // Where huge pages are not on offer, small ones do.
        #[cfg(target_os = "linux")]
        let _ = whole.advise_range(memmap2::Advice::HugePage, start, bytes - bytes % HUGE_PAGE_BYTES);
        Ok(Self { whole, range: start..start + bytes })
    }

    #[inline]
    pub fn bytes(&mut self) -> &mut [u8] {
        &mut self.whole[self.range.clone()]
    }

    #[inline]
    pub fn view(&self) -> &[u8] {
        &self.whole[self.range.clone()]
    }
}
