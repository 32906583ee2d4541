//! The Rust API has a copy of the core, and so cannot share a process's GPUs with the library.

use std::ffi::CString;

use crate::client::*;

const REASON: &str = "The Rust API, the C library and AMD's runtime exclude each other";

/// `tests/loading` runs these again with libdrm_amdgpu, through whose file the driver would let both in.
fn in_one_process(body: impl FnOnce()) -> String {
    const LIBRARY: &str = "HSA_TEST_LIBDRM";
    let library = std::env::var(LIBRARY).unwrap_or_default();
    isolated(&[(LIBRARY, &library)], || {
        let path = CString::new(&*library).unwrap();
        // SAFETY: it is libdrm_amdgpu, or the empty name of the program.
        assert!(!unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) }.is_null());
        body();
    })
}

#[test]
fn after_the_library_the_rust_api_says_why_not() {
    in_one_process(|| {
        ok!(hsa_init());
        let error = hsa::Runtime::new().unwrap_err().to_string();
        assert!(error.contains(REASON), "{error}");
        ok!(hsa_shut_down());
        ok!(hsa_init());
    });
}

#[test]
fn after_the_rust_api_the_library_says_why_not() {
    let printed = in_one_process(|| {
        let device = hsa::Runtime::new().unwrap().device(0).unwrap();
        assert_eq!(status!(hsa_init()), OUT_OF_RESOURCES);
        assert_eq!(device.upload(&[1, 2, 3]).unwrap().to_vec().unwrap(), [1, 2, 3]);
    });
    assert!(printed.contains(REASON), "{printed}");
}
