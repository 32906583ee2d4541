#!/bin/busybox sh
# shellcheck shell=bash
# The guest's first process, up to the snapshot. If a step fails it exits, which stops the guest.
set -eu

/bin/busybox --install -s /bin
mount -t devtmpfs devtmpfs /dev
read -r parameters < /parameters
for module in /modules/*; do
    case $module in
    *-amdgpu.ko) insmod "$module" "$parameters" ;;
    *) insmod "$module" ;;
    esac
done
rm -r /modules
ip link set lo up

# The agent's port. The snapshot is taken when the host has read a line from it.
set -- /dev/vport*
exec 3<> "$1"
echo >&3
read -r run_folder <&3

# Only the host could change a read-only file, so those are cached for the guest's whole life.
nine=trans=virtio,version=9p2000.L,access=any,msize=512000
mount -t 9p -o "$nine,ro,cache=loose" root /host
cp -r "/host$run_folder/guest/." /
# shellcheck source=/dev/null
. /resume.sh
