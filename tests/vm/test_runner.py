"""tools/vm itself: what the command sees, and what happens when something goes wrong."""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.harness.parts import ROOT
from tests.harness.session import hsa_under_test
from tools.guest.guest import Guest

from .support.cells import SAMPLE, on_each

VM = ROOT / "tools/vm"
SAY_READY_AND_SLEEP = ["sh", "-c", "echo ready; exec sleep 900"]
in_sample_guest = pytest.mark.parametrize("machine", on_each([SAMPLE]))


@pytest.fixture
def start(pytestconfig, tmp_path):
    """Starts tools/vm in a process group of its own, as a shell does."""
    card = hsa_under_test(pytestconfig).with_name("hsa-vgpu-card")
    started = []

    def start(*words, folder=tmp_path, **variables):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        given = {"HSA_VGPU_CARD": str(card)} if card.exists() else {}
        environment = {**os.environ, **given, **variables}
        started.append(
            subprocess.Popen([VM, *words], cwd=folder, env=environment, process_group=0, **pipes)
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def when_ready(vm):
    """Waits for the command's first line, and returns the ids of the card and of QEMU."""
    assert vm.stdout.readline() == b"ready\n", vm.stderr.read()
    card, qemu = map(int, Path(f"/proc/{vm.pid}/task/{vm.pid}/children").read_text().split())
    return card, qemu


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_arguments_streams_and_status_are_the_commands_own(start, tmp_path):
    folder = tmp_path / "a, b'\"$x\n"
    folder.mkdir()
    words = ["two words", "'\"\\$HOME*", "new\nline", "", "--gpu", "--", os.fsdecode(b"\xff")]
    data = random.Random(1).randbytes(300_000)
    script = 'printf "%s\\0" "$PWD" "$WORD" "$(id -u)" "$@" > seen; cat; printf "\\377" >&2; exit 7'
    vm = start("--", "sh", "-c", script, "sh", *words, folder=folder, WORD="a\nb")
    output, messages = vm.communicate(data)
    assert (vm.returncode, messages[-1:]) == (7, b"\xff")
    assert output == data
    seen = os.fsdecode((folder / "seen").read_bytes()).split("\0")[:-1]
    assert seen == [str(folder.resolve()), "a\nb", "0", *words]


@in_sample_guest
def test_only_the_writable_folder_changes_on_the_host(guests, machine, tmp_path):
    (tmp_path / "kept").write_text("host")
    script = 'cat "$0/kept"; echo guest > "$0/kept"; touch "$1/not-made" || echo " refused"'
    result = guests.of(machine).run(["sh", "-c", script, tmp_path, ROOT / "target"])
    assert result.stdout.startswith(b"host")
    assert (tmp_path / "kept").read_text() == "host"
    assert not (ROOT / "target/not-made").exists()
    assert b"Read-only" in guests.of(machine).run(["touch", "/etc/not-made"]).stderr
    assert guests.of(machine).run(["ls", "/sys/class/net"]).stdout == b"lo\n"


@in_sample_guest
def test_processes_that_append_to_one_file_lose_nothing(guests, machine):
    script = """
        cd "$0"; exec 3>> appended
        write() { for line in $(seq 1500); do echo $line >&3; done; }
        write & write &
        for line in $(seq 10); do stat appended > /dev/null; echo $line >> appended; done
        wait
    """
    assert guests.of(machine).run(["sh", "-c", script, guests.writable]).status == 0
    assert len((guests.writable / "appended").read_text().splitlines()) == 3010


@in_sample_guest
def test_each_command_has_its_own_ending_and_log(guests, machine):
    guest: Guest = guests.of(machine)
    logged = guest.run(["sh", "-c", "sleep 900 & echo '<3>a line' > /dev/kmsg; kill -SEGV $$"])
    assert logged.status == -signal.SIGSEGV
    assert "<3> a line" in map(str, logged.kernel_log)
    missing = guest.run(["no-such-program"])
    assert missing.status == 127 and b"no-such-program: No such file" in missing.stderr
    assert "<3> a line" not in map(str, missing.kernel_log)
    unread = guest.run(["sleep", "900"], stdin=bytes(1 << 20), timeout=0.1)
    assert unread.timed_out and unread.status == -signal.SIGKILL
    assert b"sleep" not in guest.run(["sh", "-c", "cat /proc/[0-9]*/comm"]).stdout


@in_sample_guest
def test_a_line_in_the_log_fails_a_test(guests, machine):
    with pytest.raises(AssertionError, match=r"\| a case \| surprise"):
        guests.run(machine, "a case", ["sh", "-c", "echo surprise > /dev/kmsg"], {}, 300)


@pytest.mark.parametrize(
    "words, complaint",
    [
        ([], "a command is needed"),
        (["--linux", "5.4", "--", "true"], "invalid choice"),
        (["--gpu", "gfx1", "--", "true"], "gfx1"),
        (["--memory", "0", "--", "true"], "--memory"),
    ],
)
def test_bad_usage(start, words, complaint):
    vm = start(*words)
    assert complaint in vm.communicate()[1].decode()
    assert vm.returncode == 2


def test_a_dead_card_is_an_error(start):
    vm = start("--", *SAY_READY_AND_SLEEP)
    card, qemu = when_ready(vm)
    os.kill(card, signal.SIGKILL)
    assert b"the card was killed by signal 9" in vm.communicate()[1]
    assert vm.returncode == 125 and not is_running(qemu)


@pytest.mark.long
def test_an_objection_is_an_error(start, tmp_path):
    """A stand-in passes everything on to the card, and adds an objection to its reports."""
    vm = start("--", *SAY_READY_AND_SLEEP)
    card = Path(f"/proc/{when_ready(vm)[0]}/exe").readlink()
    stand_in = tmp_path / "card"
    edit = r's/"objections":\[\]/"objections":["A2: wrong"]/'
    stand_in.write_text(f"#!/bin/sh\n'{card}' \"$@\" | sed --unbuffered '{edit}'\n")
    stand_in.chmod(0o755)
    assert start("--", "true", HSA_VGPU_CARD=str(stand_in)).wait() == 86


@pytest.mark.long
def test_ctrl_c_reaches_the_command(start):
    script = "trap 'echo interrupted; exit 3' INT; echo ready; while sleep 1; do :; done"
    trapping, plain = start("--", "sh", "-c", script), start("--", *SAY_READY_AND_SLEEP)
    children = [*when_ready(trapping), *when_ready(plain)]
    for vm in (trapping, plain):
        os.killpg(vm.pid, signal.SIGINT)
    assert (trapping.communicate()[0], trapping.returncode) == (b"interrupted\n", 3)
    assert plain.wait() == -signal.SIGINT
    assert not any(map(is_running, children))


@pytest.mark.long
def test_a_command_that_ignores_a_signal_is_ended(start):
    vm = start("--", "sh", "-c", "trap '' TERM; echo ready; exec sleep 9000")
    children = when_ready(vm)
    vm.terminate()
    assert vm.wait() == -signal.SIGTERM
    assert not any(map(is_running, children))


@pytest.mark.long
def test_a_killed_runner_leaves_nothing(start):
    vm = start("--", *SAY_READY_AND_SLEEP)
    children = when_ready(vm)
    folder = Path(f"/proc/{children[0]}/cmdline").read_text().split("\0")[2]
    vm.kill()
    while any(map(is_running, children)):
        time.sleep(0.1)
    assert folder.startswith("/tmp/") and not Path(folder).exists()


@pytest.mark.long
def test_a_closed_pipe_reaches_the_command(start):
    vm = start("--", "yes", "ready")
    when_ready(vm)
    vm.stdout.close()
    assert vm.wait() == 128 + signal.SIGPIPE


@pytest.mark.long
def test_a_time_out(start):
    assert start("--timeout", "0.5", "--", "sleep", "9000").wait() == 124


@pytest.mark.long
def test_a_panic_is_an_error(start):
    vm = start("--", "sh", "-c", "echo c > /proc/sysrq-trigger")
    messages = vm.communicate()[1]
    assert b"the guest has stopped" in messages and b"Kernel panic" in messages
    assert vm.returncode == 125


@pytest.mark.long
def test_a_guest_that_hangs_is_an_error(start):
    vm = start("--", *SAY_READY_AND_SLEEP)
    children = when_ready(vm)
    os.kill(children[1], signal.SIGSTOP)
    assert b"the guest has not answered" in vm.communicate()[1]
    assert vm.returncode == 125 and not any(map(is_running, children))


@pytest.mark.long
def test_the_machine_is_the_one_asked_for(start):
    options = ["--numa", "--cpus=2", "--memory=2048", "--kernel-parameter=hostname=asked"]
    options += ["--module-parameter=max_num_of_queues_per_device=77"]
    files = ["/sys/devices/system/node/node1/cpulist", "/proc/sys/kernel/hostname"]
    files += ["/sys/module/amdgpu/parameters/max_num_of_queues_per_device", "/proc/meminfo"]
    *values, total = start(*options, "--", "cat", *files).communicate()[0].split(b"\n")[:4]
    assert values == [b"1", b"asked", b"77"]
    assert 1800 << 10 < int(total.split()[1]) < 2048 << 10
