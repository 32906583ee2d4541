# shellcheck shell=bash
# Makes this machine stand in for the Debian 13 one of the pages that build a crate.

in_debian_13() {
    $AS_ROOT /usr/sbin/chroot "$DEBIAN_13" env --chdir="${PWD#"$DEBIAN_13"}" TMPDIR=/tmp "$@"
}

# The test has installed the packages, so this only checks that the page names the same.
sudo() {
    if [ "$1 $2" = "apt install" ]; then
        dpkg-query --admindir="$DEBIAN_13/var/lib/dpkg" --status "${@:3}"
    else
        command sudo "$@"
    fi
}

# A program runs outside the root, so it is told where its loader and libraries are from there.
hipcc() {
    local libraries=$DEBIAN_13/usr/lib/x86_64-linux-gnu
    local loader=$libraries/ld-linux-x86-64.so.2
    case " $* " in
        *" --genco "*) in_debian_13 hipcc "$@" ;;
        *) in_debian_13 hipcc "$@" "-Wl,--dynamic-linker=$loader,--disable-new-dtags,-rpath,$libraries" ;;
    esac
}

# The tests have made this build already.
make() {
    command make PROFILE=dev "$@"
}

cargo() {
    CARGO_TARGET_DIR=$BUILDS command cargo "$@"
}
