//! The kernels that check single instructions against values written beside them.

use hsa_vgpu_shader::Status;

use crate::machine::machines;

fn check(kernel: &str) {
    let mut failures = Vec::new();
    for mut machine in machines() {
        assert_eq!(machine.run_kernel(kernel), Status::Finished);
        let sent = machine.sent();
        let (checks, rest) = sent.as_chunks();
        assert!(checks.len() > 20 && rest.is_empty());
        let (name, lanes) = (machine.target.name(), machine.wave_size);
        failures.extend(checks.iter().filter(|[_, found, expected]| found != expected).map(|[line, found, expected]| {
            format!("{kernel}.S:{line} on {name} wave{lanes}: found {found:#x}, expected {expected:#x}")
        }));
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

#[test]
fn scalar() {
    check("scalar");
}

#[test]
fn integer() {
    check("integer");
}

#[test]
fn float() {
    check("float");
}

#[test]
fn lanes() {
    check("lanes");
}

#[test]
fn memory() {
    check("memory");
}
