//! Giving back must not fail for a passing reason.

use crate::error::Result;

/// Makes a call that gives something back. A passing failure must not lose that for good.
pub(super) fn twice(mut call: impl FnMut() -> Result<()>) -> Result<()> {
    call().or_else(|first| call().or(Err(first)))
}
