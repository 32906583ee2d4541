//! What the targets share. A panic, an arithmetic overflow or a broken promise is a finding.

#[path = "../../../loader/tests/loader/promises.rs"]
pub mod promises;
