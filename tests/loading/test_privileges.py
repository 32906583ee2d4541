"""`hsa run` refuses exactly the programs into which the loader would preload nothing."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.harness.launch import our_runtime
from tests.harness.parts import AS_ROOT, call, require

from .mocks import Mocks

# Neither is an account with any rights.
AS_RUNNER = [*AS_ROOT, "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
OWNER = "65533:65533"


@pytest.fixture(scope="module")
def prefix(launcher):
    """A copy of the command that another user can reach."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        Path(name).chmod(0o755)
        libraries = our_runtime(launcher.hsa).parent
        for file in [launcher.hsa, *libraries.glob("libhsa[-_]*")]:
            shutil.copy(file, Path(name, file.name.replace("-", "_").removesuffix(".1")))
        call("install", "-d", "-m777", Path(name, "cache"))
        yield Path(name)
        call(*AS_ROOT, "rm", "-r", Path(name, "cache"))


@pytest.mark.parametrize(
    "change, options, refusal",
    [
        ("chmod u+s program", [], "is set-user-ID"),
        ("chmod g+s program", [], "is set-group-ID"),
        ("/usr/sbin/setcap cap_wake_alarm=p program", [], "has file capabilities"),
        ("/usr/sbin/setcap cap_wake_alarm=i program", [], None),
        ("chmod g+s,g-x program", [], None),
        ("chmod ug+s program", ["--no-new-privs"], None),
        ("chown 65534 program; chmod u+s program", [], None),
        ("chmod ug+s script", [], None),
    ],
)
def test_privileged_programs(prefix, change, options, refusal):
    require("setcap")
    with tempfile.TemporaryDirectory(dir=prefix) as name:
        program, script = Mocks(Path(name)).program("program", "is_secure.c"), Path(name, "script")
        script.write_text(f"#! {program} argument\n")
        setup = f"chmod 755 . *; chown {OWNER} *; {change}"
        call(*AS_ROOT, "env", f"--chdir={name}", "sh", "-ec", setup)
        runner = [*AS_RUNNER, *options, "env", f"XDG_CACHE_HOME={prefix}/cache"]
        for target in (program, script):
            assert call(*runner, target) == ("1" if refusal else "0"), "the kernel disagrees"
            command = [*runner, prefix / "hsa", "run", "--", target]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            assert (done.returncode, done.stdout) == ((125, "") if refusal else (0, "0")), done
            assert f'"{program}" {refusal}' in done.stderr if refusal else not done.stderr
