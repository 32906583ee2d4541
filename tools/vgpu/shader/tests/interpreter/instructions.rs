//! The kernels that check single instructions against values written beside them.

use hsa_vgpu_shader::Status;

use crate::machine::machines_with;

fn check(kernel: &str, machines: usize, least_checks: usize) {
    let mut failures = Vec::new();
    for mut machine in machines_with(kernel, machines) {
        assert_eq!(machine.run_kernel(kernel), Status::Finished, "{:?}", machine.target);
        let sent = machine.sent();
        let (checks, rest) = sent.as_chunks();
        assert!(checks.len() >= least_checks && rest.is_empty());
        let (name, lanes) = (machine.target.name(), machine.wave_size);
        failures.extend(checks.iter().filter(|[_, found, expected]| found != expected).map(|[line, found, expected]| {
            format!("{kernel}, line {line}, on {name} wave{lanes}: found {found:#x}, expected {expected:#x}")
        }));
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

#[test]
fn scalar() {
    check("scalar", 4, 20);
}

#[test]
fn integer() {
    check("integer", 4, 20);
}

#[test]
fn float() {
    check("float", 4, 20);
}

#[test]
fn lanes() {
    check("lanes", 4, 20);
}

#[test]
fn memory() {
    check("memory", 4, 20);
}

#[test]
fn what_other_generations_add() {
    check("additions", 10, 4);
}
