//! The text of a memory instruction's cache bits.

use super::Line;
use crate::instruction::Policy;
use crate::operation::memory::Action;
use crate::target::CacheBits;

const SYSTEM: u8 = 3;

impl Line {
    /// `action` decides what a temporal hint is called.
    pub(super) fn policy(&mut self, policy: Policy, action: Option<Action>) {
        let names = match self.cache_bits {
            CacheBits::Scope if !self.text.starts_with("s_") => ["sc0", "nt", "sc1"],
            CacheBits::Levels | CacheBits::Scope => ["glc", "slc", "dlc"],
            CacheBits::LevelsAndSystem => ["glc", "slc", "scc"],
            CacheBits::ScopeAndHint => return self.scope_and_hint(policy, action),
        };
        for (present, name) in [policy.glc, policy.slc, policy.dlc].into_iter().zip(names) {
            self.modifier(present, name);
        }
    }

    fn scope_and_hint(&mut self, policy: Policy, action: Option<Action>) {
        let hint =
            usize::from(policy.glc) | usize::from(policy.slc) << 1 | usize::from(policy.dlc) << 2;
        let third = |name| if policy.scope == SYSTEM { "BYPASS" } else { name };
        let (kind, names) = match action {
            Some(Action::Atomic(_)) => (
                "ATOMIC",
                [
                    "",
                    "RETURN",
                    "NT",
                    "NT_RETURN",
                    "CASCADE_RT",
                    "CASCADE_RT_RETURN",
                    "CASCADE_NT",
                    "CASCADE_NT_RETURN",
                ],
            ),
            Some(action) if action.operands() > 0 => {
                ("STORE", ["", "NT", "HT", third("WB"), "NT_RT", "RT_NT", "NT_HT", "NT_WB"])
            }
            _ => ("LOAD", ["", "NT", "HT", third("LU"), "NT_RT", "RT_NT", "NT_HT", "RESERVED"]),
        };
        self.modifier(hint != 0, &format!("th:TH_{kind}_{}", names[hint]));
        let scope = ["CU", "SE", "DEV", "SYS"][usize::from(policy.scope)];
        self.modifier(policy.scope != 0, &format!("scope:SCOPE_{scope}"));
    }
}
