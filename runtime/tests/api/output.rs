//! Lets a test see what it writes to the process's own descriptors.

use std::process::Command;

const IS_CHILD: &str = "HSA_TEST_IS_CHILD";

/// Runs the calling test again in a child, where this calls `body` and exits. Returns the child's
/// standard output, which starts with the test harness's own, and its standard error.
pub fn output_of(body: impl FnOnce()) -> (String, String) {
    if std::env::var_os(IS_CHILD).is_some() {
        body();
        std::process::exit(0);
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "--nocapture", std::thread::current().name().unwrap()])
        .env(IS_CHILD, "")
        .output()
        .unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success(), "{errors}");
    (out, errors)
}
