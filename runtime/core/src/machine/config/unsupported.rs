//! ROCr's variables that change results or guard against mistakes, and that have no effect here.
//!
//! Whoever sets one relies on it, so it gets a complaint. Those that only tune or log do not.

use super::values::switch;

/// A name, the value that asks for nothing, and what happens instead.
const VARIABLES: [(&str, Option<&str>, &str); 17] = [
    ("HSA_CHECK_USERPTR", Some("0"), "only the driver checks memory that is locked"),
    ("HSA_COOP_CU_COUNT", Some("0"), "cooperative kernels are offered every compute unit"),
    ("HSA_CU_MASK_SKIP_INIT", Some("0"), "HSA_CU_MASK applies to each new queue"),
    ("HSA_DISABLE_CACHE", Some("0"), "each pool is cached as its kind says"),
    ("HSA_DISABLE_IMAGE", Some("0"), "images are offered on each GPU that has them"),
    ("HSA_DISCOVER_COPY_AGENTS", None, "a copy's route follows from its addresses"),
    ("HSA_ENABLE_DTIF", Some("0"), "only the amdgpu driver is used"),
    ("HSA_ENABLE_SDMA_COPY_SIZE_OVERRIDE", Some("1"), "the chip decides a copy packet's size"),
    ("HSA_ENABLE_SRAMECC", None, "code must suit the mode that the driver reports"),
    ("HSA_MAX_QUEUES", Some("0"), "only the driver limits the number of queues"),
    ("HSA_MODEL_TOPOLOGY", None, "only the amdgpu driver is used"),
    (
        "HSA_SCRATCH_MEM",
        Some("0"),
        "only HSA_SCRATCH_SINGLE_LIMIT and its _ASYNC form limit scratch",
    ),
    ("HSA_SDMA_WAIT_IDLE", Some("0"), "a copy is queued without waiting for the engine"),
    ("HSA_SIGNAL_WAIT_ABORT_TIMEOUT", Some("0"), "a long wait does not end the program"),
    ("HSA_SVM_GUARD_PAGES", Some("1"), "one unmapped page follows each driver buffer"),
    ("HSA_USERPTR_FOR_PAGED_MEM", Some("1"), "host pools are always given to the driver in place"),
    ("LOADER_OPTIONS_APPEND", None, "code objects are neither replaced nor dumped"),
];

/// The complaint about a variable, if it is one of these and asks for something.
pub fn warn_of(name: &str, value: &str) -> Option<String> {
    let &(_, neutral, instead) = VARIABLES.iter().find(|(known, ..)| *known == name)?;
    let asks_nothing = neutral.is_some_and(|neutral| switch(neutral) == switch(value.trim()));
    (!asks_nothing).then(|| format!("{name}={value:?} is ignored: {instead}"))
}
