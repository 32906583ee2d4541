"""What a guest is made of, and QEMU's options for that."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Machine:
    linux: str = "6.12"
    gpus: tuple[str, ...] = ("gfx906",)
    # Each NUMA node gets at least one.
    cpus: int = 1
    # Only what is used costs the host. ROCr hangs after a queue error unless it can reserve 4 GiB.
    memory_mib: int = 6144
    # Two nodes, which share the processors and the memory equally.
    numa: bool = False
    kernel_parameters: tuple[str, ...] = ()
    # These follow the card's own, and so override them.
    module_parameters: tuple[str, ...] = ()
    # The card's HSA_VGPU_OPTIONS.
    card_options: str = ""


# x86-64-v3 and no more, since features such as SMAP and fast strings make emulation slower. Without
# `xsaveopt` Linux hangs in QEMU. If it saw a hypervisor, the driver would leave the paths that it
# takes on a user's machine.
PROCESSOR = (
    "Nehalem,level=13,-hypervisor,+xsave,+xsaveopt,+avx,+avx2,+fma,+f16c,+bmi1,+bmi2,+movbe,+abm,"
    "+rdtscp,+rdrand"
)

KERNEL_PARAMETERS = (
    "console=ttyS0 quiet log_buf_len=4M printk.devkmsg=on",
    # An oops or a task that is stuck for good ends QEMU.
    "panic=-1 oops=panic sysctl.kernel.hung_task_panic=1",
    # A busy host holds a processor up for long enough to fail these checks.
    "tsc=reliable no_timer_check nowatchdog rcupdate.rcu_cpu_stall_suppress=1",
    # Hardening and self-tests, which cost an emulated processor seconds.
    "mitigations=off init_on_alloc=0 randomize_kstack_offset=off cryptomgr.notests audit=0",
    "lsm=capability",
)


def hardware_options(machine: Machine, *, shared_memory: bool) -> list[str]:
    """The options that a snapshot and the guests from it have in common."""
    words = ["-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-nic", "none"]
    words += ["-machine", "q35,sata=off,smbus=off,i8042=off,vmport=off"]
    words += ["-accel", "tcg,thread=multi", "-cpu", PROCESSOR]
    words += ["-serial", "chardev:console", "-device", "virtio-serial-pci,max_ports=2"]
    words += ["-device", "virtserialport,chardev=agent"]
    # A snapshot then holds only the pages in use, and loading it touches no others.
    words += ["-global", "migration.mapped-ram=on"]
    # Room for the cards' memory windows, which the kernel places after it has booted.
    words += ["-global", "q35-pcihost.pci-hole64-size=512G"]
    words += ["-append", " ".join((*KERNEL_PARAMETERS, *machine.kernel_parameters))]

    nodes = 2 if machine.numa else 1
    cpus, size = -(-machine.cpus // nodes), machine.memory_mib // nodes
    # With a single possible processor QEMU would not use the host's atomic instructions, which
    # signals that the card also changes need.
    possible = max(2, nodes * cpus)
    words += [
        "-smp",
        f"{nodes * cpus},maxcpus={possible},sockets={nodes}",
        "-m",
        f"{nodes * size}M",
    ]
    backend = "memory-backend-memfd,share=on" if shared_memory else "memory-backend-ram"
    for node in range(nodes):
        words += ["-object", f"{backend},id=ram{node},size={size}M"]
        if machine.numa:
            first, last = node * cpus, (node + 1) * cpus - 1
            words += ["-numa", f"node,memdev=ram{node},cpus={first}-{last}"]
    return words if machine.numa else [*words, "-machine", "memory-backend=ram0"]


def file_options(writable: Path) -> list[str]:
    common = "security_model=none,multidevs=remap"
    escaped = str(writable).replace(",", ",,")
    words = ["-virtfs", f"local,mount_tag=root,path=/,readonly=on,{common}"]
    return [*words, "-virtfs", f"local,mount_tag=writable,path={escaped},{common}"]


def card_options(sockets: Sequence[str]) -> list[str]:
    """The cards are under one PCIe switch, where they can be peers.

    It hangs from no root port, since QEMU's would not pass the cards' atomic operations.
    """
    words = ["-device", "x3130-upstream,id=switch,bus=pcie.0"]
    for index, path in enumerate(sockets):
        port = f"xio3130-downstream,id=port{index},bus=switch,chassis=1,slot={index},hotplug=off"
        words += ["-device", port]
        device = {
            "driver": "vfio-user-pci",
            "socket": {"type": "unix", "path": path},
            "bus": f"port{index}",
            "rombar": 0,
            # A ring has then run when the store to its doorbell returns, so the driver's short
            # time-outs hold on a busy host.
            "x-no-posted-writes": True,
            "x-msg-timeout": 600_000,
        }
        words += ["-device", json.dumps(device)]
    return words
