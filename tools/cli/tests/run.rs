//! `hsa run`, in an installation whose libraries are stand-ins that say who they are.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;

/// Prints the status of `hsa_init` as a linked client, libgomp and libomptarget would reach it.
const CLIENT: &str = r#"
#include <dlfcn.h>
#include <stdio.h>
int hsa_init(void);
static int by_name(const char *name) {
    return ((int (*)(void))dlsym(dlopen(name, RTLD_NOW), "hsa_init"))();
}
int main(void) {
    printf("%d %d %d", hsa_init(), by_name("libhsa-runtime64.so.1"), by_name("libhsa-runtime64.so"));
}"#;

struct Installation {
    root: TempDir,
    prefix: PathBuf,
}

fn compile(source: &str, output: &Path, flags: &[&str]) {
    fs::create_dir_all(output.parent().unwrap()).unwrap();
    let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    fs::write(&file, source).unwrap();
    let status = Command::new("cc").arg(file.path()).arg("-o").arg(output).args(flags).status();
    assert!(status.unwrap().success());
}

/// Makes a runtime in `folder` whose `hsa_init` returns `number`.
fn runtime(folder: &Path, number: u32, flags: &[&str]) -> PathBuf {
    let path = folder.join("libhsa-runtime64.so.1");
    let flags = [&["-shared", "-fPIC", "-Wl,-soname,libhsa-runtime64.so.1"], flags].concat();
    compile(&format!("int hsa_init(void) {{ return {number}; }}"), &path, &flags);
    path
}

impl Installation {
    fn new(prefix: &str) -> Self {
        let root = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let prefix = root.path().canonicalize().unwrap().join(prefix);
        let libraries = prefix.join("lib/hsa");
        runtime(&libraries, 1, &[]);
        symlink("libhsa-runtime64.so.1", libraries.join("libhsa-runtime64.so")).unwrap();
        compile("int shim;", &libraries.join("libhsa-vgpu-shim.so"), &["-shared"]);
        let auditor = libraries.join("libhsa-redirect.so");
        compile("int la_version(void) { return 0; }", &auditor, &["-shared"]);
        fs::create_dir(prefix.join("bin")).unwrap();
        // A copy could still be open for writing in another test's fork when it is executed.
        fs::hard_link(env!("CARGO_BIN_EXE_hsa"), prefix.join("bin/hsa")).unwrap();
        Self { root, prefix }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().canonicalize().unwrap().join(name)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(self.prefix.join("bin/hsa"));
        command.arg("run").args(arguments).current_dir(&self.root);
        command.env("XDG_CACHE_HOME", self.path("cache"));
        command.env_remove("LD_PRELOAD").env_remove("LD_LIBRARY_PATH");
        command
    }

    fn run(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// Builds `./client`, with an RPATH to a runtime of its own as HIP has.
    fn build_client(&self) {
        let bundled = runtime(&self.path("bundled"), 9, &[]);
        let rpath = format!("-Wl,--disable-new-dtags,-rpath,{}", self.path("bundled").display());
        compile(CLIENT, &self.path("client"), &[bundled.to_str().unwrap(), &rpath, "-ldl"]);
    }
}

fn printed(output: Output) -> String {
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn assert_refused(output: Output, status: i32, reason: &str) {
    assert_eq!(output.status.code(), Some(status), "{output:?}");
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(message.contains(reason) && !message.contains('\x1b'), "{message}");
}

#[test]
fn arguments_status_and_signals_pass_through() {
    let hsa = Installation::new("usr");
    let arguments = ["--", "printf", "[%s]", "a b", "", "--emulate", "--", "$x"];
    assert_eq!(printed(hsa.run(&arguments)), "[a b][][--emulate][--][$x]");
    assert_eq!(hsa.run(&["--", "sh", "-c", "exit 7"]).status.code(), Some(7));
    assert_eq!(hsa.run(&["--", "sh", "-c", "kill -PIPE $$"]).status.signal(), Some(13));

    // The program is the very process that the caller started and would send signals to.
    let pid_file = hsa.path("pid");
    let mut child = hsa.command(&["--", "sh", "-c", "printf $$ > pid"]).spawn().unwrap();
    child.wait().unwrap();
    assert_eq!(fs::read_to_string(pid_file).unwrap(), child.id().to_string());
}

#[test]
fn every_kind_of_client_gets_the_chosen_runtime() {
    for prefix in ["usr", "a b:c"] {
        let hsa = Installation::new(prefix);
        hsa.build_client();
        runtime(&hsa.path("other one"), 2, &[]);
        assert_eq!(printed(hsa.run(&["--emulate", "--", "./client"])), "1 1 1");
        let chosen = ["--runtime", "other one/libhsa-runtime64.so.1", "--", "./client"];
        assert_eq!(printed(hsa.run(&chosen)), "2 2 2");
    }
}

#[test]
fn only_the_runtime_and_its_own_compiler_libraries_join_the_library_path() {
    let hsa = Installation::new("usr");
    let list = |folder: &str, flags: &[&str]| {
        let path = runtime(&hsa.path(folder), 2, flags);
        for name in ["libLLVM.so", "libstdc++.so.6"] {
            fs::write(path.with_file_name(name), "").unwrap();
        }
        let script = "LC_ALL=C ls -A $LD_LIBRARY_PATH";
        printed(hsa.run(&["--runtime", path.to_str().unwrap(), "--", "sh", "-c", script]))
    };
    let names = "libhsa-runtime64.so\nlibhsa-runtime64.so.1\n";
    assert_eq!(list("system", &[]), names);
    assert_eq!(list("conda", &["-Wl,-rpath,$ORIGIN"]), format!("{names}libstdc++.so.6\n"));
}

#[test]
fn existing_values_are_kept_and_empty_ones_add_nothing() {
    let hsa = Installation::new("usr");
    let variables = |preload: &str, search: &str| {
        let show = ["printenv", "LD_PRELOAD", "LD_LIBRARY_PATH", hsa_vgpu::Machine::GPUS_VARIABLE];
        let mut command = hsa.command(&["--emulate=gfx906,gfx1030", "--"]);
        command.args(show).env("LD_PRELOAD", preload).env("LD_LIBRARY_PATH", search);
        printed(command.output().unwrap()).replace(hsa.prefix.to_str().unwrap(), "")
    };
    let ours =
        ["vgpu-shim.so", "redirect.so", "runtime64.so.1"].map(|it| format!("/lib/hsa/libhsa-{it}"));
    let ours = ours.join(":");
    assert_eq!(variables("", ""), format!("{ours}\n/lib/hsa\ngfx906,gfx1030\n"));
    assert_eq!(
        variables("libm.so.6", "/a:/b"),
        format!("{ours}:libm.so.6\n/lib/hsa:/a:/b\ngfx906,gfx1030\n")
    );
    assert!(!hsa.path("cache").exists(), "an installation needs no links");
    assert!(!printed(hsa.run(&["--", "printenv", "LD_PRELOAD"])).contains("-shim.so"));
}

#[test]
fn failures_name_their_cause() {
    let hsa = Installation::new("usr");
    fs::write(hsa.path("text"), "text").unwrap();
    let with_runtime = |path| hsa.run(&["--runtime", path, "--", "true"]);
    assert_refused(with_runtime("absent\x1b[2J"), 125, "No such file");
    assert_refused(with_runtime("usr"), 125, "not a file");
    assert_refused(with_runtime("text"), 125, "not a 64-bit shared library");
    assert_refused(with_runtime("usr/lib/hsa/libhsa-vgpu-shim.so"), 125, "no hsa_init");
    assert_refused(hsa.run(&["--emulate=gfx1", "--", "true"]), 125, "gfx1");
    assert_refused(hsa.run(&["--", "./text"]), 126, "Permission denied");
    assert_refused(hsa.run(&["--", "./absent"]), 127, "absent");
    let full = fs::File::create("/dev/full").unwrap();
    assert_eq!(hsa.command(&["--", "./absent"]).stderr(full).status().unwrap().code(), Some(127));
    fs::remove_dir_all(hsa.prefix.join("lib")).unwrap();
    assert_refused(hsa.run(&["--", "true"]), 125, "make install");
}

#[test]
fn cargo_builds_are_found_and_stale_ones_pointed_out() {
    let hsa = Installation::new("target");
    hsa.build_client();
    let built = hsa.prefix.join("bin/libhsa_runtime64.so");
    fs::rename(runtime(&hsa.prefix.join("bin"), 3, &[]), &built).unwrap();
    let source = fs::File::create(hsa.path("my lib.rs")).unwrap();
    let rule = format!("{}: {}/my\\ lib.rs\n", built.display(), hsa.root.path().display());
    fs::write(built.with_extension("d"), rule).unwrap();
    let built_at = fs::metadata(&built).unwrap().modified().unwrap();

    source.set_modified(built_at).unwrap();
    assert_eq!(printed(hsa.run(&["--", "./client"])), "3 3 3");
    source.set_modified(built_at + std::time::Duration::from_secs(1)).unwrap();
    assert_refused(hsa.run(&["--", "./client"]), 0, "is older than");
}

#[test]
fn a_trace_is_written_through_streams_and_links() {
    let installation = Installation::new("prefix");
    let script = r#"echo old > log; "$0" trace -o /dev/stdout -- true >> log
        echo old > first; ln first second; "$0" trace -o first -- true
        ln -s new dangling; "$0" trace -o dangling -- ./absent || test ! -e new
        "$0" trace -o dangling -- true; cat log second new"#;
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).arg(installation.prefix.join("bin/hsa"));
    let output = shell.current_dir(&installation.root).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "old\n[\n]\n[\n]\n[\n]\n", "{output:?}");
}

#[test]
fn what_escapes_the_command_is_reported() {
    let installation = Installation::new("prefix");
    compile("int main(void) { return 3; }", &installation.path("static"), &["-static"]);
    let output = installation.run(&["--emulate", "./static"]);
    assert_eq!(output.status.code(), Some(3));
    assert!(String::from_utf8_lossy(&output.stderr).contains("is statically linked"), "{output:?}");

    let mut trace = Command::new(installation.prefix.join("bin/hsa"));
    fs::create_dir(installation.path("temporary")).unwrap();
    trace.args(["trace", "-o", "/dev/null", "--", "sh", "-c", "rm -r temporary/*"]);
    trace.env("TMPDIR", installation.path("temporary")).current_dir(&installation.root);
    let errors = String::from_utf8(trace.output().unwrap().stderr).unwrap();
    assert_eq!(errors.matches("later processes are not traced").count(), 1, "{errors}");
}
