//! Prints a C file that compiles only if this crate agrees with the kernel's and AMD's headers.

const PRELUDE: &str = "\
#include <stddef.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <drm/amdgpu_drm.h>
#include <linux/kfd_ioctl.h>
#include <linux/kfd_sysfs.h>
#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa_ext_amd.h>
typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int64_t i64;
typedef size_t usize;";

fn main() {
    println!("{PRELUDE}");
    for fact in kfd_sys::header_facts() {
        let (expression, value) = (fact.expression, fact.value);
        println!(
            "_Static_assert((i64)({expression}) == {value}LL, \"{expression} is not {value}\");"
        );
    }
}
