//! What the targets share. A panic, an arithmetic overflow or a broken promise is a finding.

#[path = "../../loader/tests/loader/promises.rs"]
pub mod promises;

/// Makes a function of `&[u8]` the entry point that libFuzzer calls.
#[macro_export]
macro_rules! fuzz {
    ($target:ident) => {
        #[unsafe(export_name = "LLVMFuzzerTestOneInput")]
        unsafe extern "C" fn test_one_input(data: *const u8, size: usize) -> i32 {
            // SAFETY: libFuzzer passes an allocation of `size` bytes, also when that is 0.
            $target(unsafe { std::slice::from_raw_parts(data, size) });
            0
        }
    };
}
