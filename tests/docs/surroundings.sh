# shellcheck shell=bash
# What stands between a page's commands and the real programs.

# In the checkout, on the build that the tests have made already.
cargo() {
    # `.ci/run` runs this one itself.
    if [ "$*" = "test --workspace" ]; then
        grep -x "step cargo $*" "$CHECKOUT/.ci/run"
        return
    fi
    local arguments=() word
    for word; do [ "$word" = --release ] || arguments+=("$word"); done
    (cd "$CHECKOUT" && command cargo "${arguments[@]}")
}

make() {
    command make -C "$CHECKOUT" PROFILE=dev "$@"
}

# A command for a real GPU gets the software one in the driver's place.
hsa() {
    case " $* " in
        *" --emulate"* | " check "*) ~/.local/bin/hsa "$@" ;;
        *) LD_PRELOAD=~/.local/lib/hsa/libhsa-vgpu-shim.so ~/.local/bin/hsa "$@" ;;
    esac
}
