//! What every subcommand does alike.

use std::fs::File;
use std::io::Read;
use std::os::fd::FromRawFd;
use std::process::Command;
use std::ptr::{null, null_mut};

fn hsa() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hsa"));
    command.env_clear().env("TERM", "xterm");
    command
}

#[test]
fn every_command_has_help_with_an_example() {
    for name in ["info", "doctor", "inspect", "selftest", "launch", "run", "trace", "check"] {
        let help =
            String::from_utf8(hsa().args([name, "--help"]).output().unwrap().stdout).unwrap();
        assert!(
            help.split_once("\nExample").is_some_and(|(_, it)| it.contains(&format!("hsa {name}"))),
            "{help}"
        );
    }
}

#[test]
fn a_variable_is_never_ignored_in_silence() {
    for name in ["info", "selftest"] {
        let output = hsa().args([name, "--emulate"]).env("HSA_ENABLE_SDMA", "maybe").output();
        let errors = String::from_utf8(output.unwrap().stderr).unwrap();
        assert!(
            errors.starts_with(r#"hsa: warning: HSA_ENABLE_SDMA="maybe" is ignored"#),
            "{errors}"
        );
    }
}

#[test]
fn an_override_for_a_node_that_is_no_gpu_is_reported() {
    for words in ["info", "info --targets", "selftest"] {
        let mut command = hsa();
        command.args(words.split(' ')).arg("--emulate").env("HSA_OVERRIDE_GFX_VERSION_0", "11.0.1");
        let errors = String::from_utf8(command.output().unwrap().stderr).unwrap();
        assert_eq!(
            errors.matches("HSA_OVERRIDE_GFX_VERSION_0 matches no GPU").count(),
            1,
            "{errors}"
        );
    }
}

#[test]
fn gpus_without_an_equals_sign_are_not_taken_for_a_file_or_a_program() {
    for words in ["info --emulate gfx906", "run --emulate gfx906,gfx942:cpx -- true"] {
        let output = hsa().args(words.split(' ')).output().unwrap();
        let errors = String::from_utf8(output.stderr).unwrap();
        assert!(errors.contains("as in --emulate=gfx906"), "{errors}");
        assert_eq!(output.status.code(), Some(2));
    }
}

#[test]
fn a_device_is_not_read_without_end() {
    let words = "launch --emulate /dev/null kernel --grid 1 --group 1";
    let errors = String::from_utf8(hsa().args(words.split(' ')).output().unwrap().stderr).unwrap();
    assert!(errors.contains("it is a device"), "{errors}");
}

fn on_a_terminal(mut command: Command) -> Vec<u8> {
    let (mut screen, mut terminal) = (0, 0);
    // SAFETY: it writes the two descriptors, which the files then own.
    let [mut screen, terminal] = unsafe {
        assert_eq!(libc::openpty(&mut screen, &mut terminal, null_mut(), null(), null()), 0);
        [screen, terminal].map(|fd| File::from_raw_fd(fd))
    };
    assert!(command.stdout(terminal.try_clone().unwrap()).status().unwrap().success());
    let mut shown = vec![0; 4096];
    let length = screen.read(&mut shown).unwrap();
    shown.truncate(length);
    shown
}

#[test]
fn colour_needs_a_terminal_and_yields_to_no_color() {
    const ESCAPE: &u8 = &0x1b;
    let doctor = |no_color| {
        let mut command = hsa();
        command.args(["doctor", "--emulate"]).envs(bool::then_some(no_color, ("NO_COLOR", "1")));
        command
    };
    assert!(on_a_terminal(doctor(false)).contains(ESCAPE));
    assert!(!on_a_terminal(doctor(true)).contains(ESCAPE));
    assert!(!doctor(false).output().unwrap().stdout.contains(ESCAPE));
}

#[test]
fn every_command_ends_quietly_on_a_closed_pipe() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../../loader/tests/objects/sample-v5.hsaco");
    for arguments in [
        &["inspect", file][..],
        &["inspect", file, "--json"],
        &["info", "--emulate"],
        &["info", "--emulate", "--json"],
        &["info", "--emulate", "--rocminfo"],
        &["doctor", "--emulate"],
        &["selftest", "--emulate"],
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = hsa();
        let output = command.args(arguments).stdout(writer).output();
        assert_eq!(String::from_utf8(output.unwrap().stderr).unwrap(), "", "{arguments:?}");
    }
}

#[test]
fn a_status_is_kept_when_standard_error_is_full() {
    for (words, variable, status) in [
        ("inspect absent", None, 1),
        ("inspect --unknown", None, 2),
        ("info --emulate", Some(("HSA_ENABLE_SDMA", "maybe")), 0),
        ("info --emulate", Some(("HSA_VGPU_LOG", "/absent/log")), 0),
    ] {
        let mut command = hsa();
        command.args(words.split(' ')).envs(variable).stderr(File::create("/dev/full").unwrap());
        assert_eq!(command.output().unwrap().status.code(), Some(status), "{words}");
    }
}
