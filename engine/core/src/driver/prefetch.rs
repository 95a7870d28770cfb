//! Asks for memory ahead of its use. Rows come from another core and keys are scattered, so waiting for memory is much of
//! a worker's time.

const LINE_BYTES: usize = 64;

/// Starts loading these values into the cache.
#[inline(always)]
pub fn prefetch<T: ?Sized>(values: &T) {
    let start = std::ptr::from_ref(values).cast::<u8>();
    let offsets = (0..size_of_val(values) + start.addr() % LINE_BYTES).step_by(LINE_BYTES);
    offsets.for_each(|offset| branches::prefetch_read_data::<_, 0>(start.wrapping_add(offset)));
}
