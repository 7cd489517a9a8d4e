//! Keeping the allocator from holding on to what a memory limit has freed.

/// Left alone, glibc gives each thread a heap of its own, and keeps ever larger free blocks in each.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn give_back_promptly() {
    use std::ffi::c_int;

    const TRIM_THRESHOLD: c_int = -1;
    const MMAP_THRESHOLD: c_int = -3;
    const ARENA_MAX: c_int = -8;
    // SAFETY: this is glibc's signature, and it ignores a setting that it does not take.
    unsafe extern "C" {
        safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
    }
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        // Kept digests wait in blocks of this size. In the heap, they would leave holes that stay resident.
        mallopt(MMAP_THRESHOLD, 128 << 10);
        mallopt(TRIM_THRESHOLD, 256 << 10);
        mallopt(ARENA_MAX, 1);
    });
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn give_back_promptly() {}
