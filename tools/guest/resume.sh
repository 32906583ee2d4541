# shellcheck shell=bash
# What boot.sh does after the snapshot: mounts the host's files, starts the cards, becomes the agent.
# /settings defines `writable`, `gpus` and `console_level`.
# shellcheck source=/dev/null
. /settings

dmesg -n "${console_level:?}"
hwclock --hctosys --utc

mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t debugfs debugfs /host/sys/kernel/debug
mount -t cgroup2 cgroup2 /host/sys/fs/cgroup
mount -t devtmpfs devtmpfs /host/dev
mkdir /dev/shm /dev/pts
mount -t tmpfs tmpfs /host/dev/shm
mount -t devpts devpts /host/dev/pts
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr

# Programs expect to write in /tmp, and the host's files there must stay visible.
mount -t tmpfs tmpfs /scratch
mkdir -m 1777 /scratch/upper /scratch/work
mount -t overlay -o lowerdir=/host/tmp,upperdir=/scratch/upper,workdir=/scratch/work tmp /host/tmp
# The first such change makes the kernel log a line about overlays. That is not a command's doing.
chmod 1777 /host/tmp

mkdir -p "/host${writable:?}"
# With a cache, processes that append to one file lose lines.
# With extended attributes, each `write` would ask the host whether the file has capabilities.
mount -t 9p -o "${nine:?},cache=none,noxattr" writable "/host$writable"

# This finds the cards, and returns when the driver has probed them.
echo 1 > /host/sys/bus/pci/rescan
found=0
for id in /host/sys/class/kfd/kfd/topology/nodes/*/gpu_id; do
    if [ -e "$id" ] && read -r value < "$id" && [ "$value" != 0 ]; then found=$((found + 1)); fi
done
if [ "$found" -lt "${gpus:?}" ]; then
    echo "the driver started $found of $gpus GPUs"
    poweroff -f
fi

# Commands take this folder as their root. Ours stays the initramfs, so the kernel, which looks
# there for firmware, never sees the host's.
cd /host || exit
mount --move . /
exec /agent
