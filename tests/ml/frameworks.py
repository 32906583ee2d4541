"""Installs CuPy, JAX and tinygrad, for the root of ROCm 7.2."""

from collections.abc import Sequence

from tests.harness.parts import CACHE, ROCM_7_2, call, folder, require

from .installed import install_wheels

WHEELS = CACHE / "frameworks"
STUBS = CACHE / "framework-stubs"

# What the wheels link to, and the headers with which CuPy compiles its kernels.
PACKAGES = """libhipblas3 libhipfft0 libhiprand1 libhipsolver1 libhipsparse4 libhipblaslt1 libmiopen1
    librccl1 librocm-core1 librocprofiler-register-0 libhipcub-dev librocthrust-dev""".split()

SDK_FUNCTIONS = """assign_callback_thread configure_buffer_tracing_service
    configure_callback_tracing_service context_is_valid create_buffer create_callback_thread
    create_context flush_buffer force_configure get_status_string get_timestamp
    iterate_callback_tracing_kind_operations iterate_callback_tracing_kinds query_available_agents
    query_callback_tracing_kind_name query_callback_tracing_kind_operation_name start_context
    stop_context""".split()


def build_stub(name: str, functions: Sequence[str] = (), version: str = "") -> None:
    """A library whose every function fails."""
    source, script = STUBS / f"{name}.c", STUBS / f"{name}.map"
    source.write_text("".join(f"int {function}(void) {{ return 1; }}\n" for function in functions))
    script.write_text(version + " { global: *; };\n")
    link = f"-Wl,-soname,{name},--version-script={script}"
    call("cc", "-shared", "-fPIC", link, source, "-o", STUBS / name)


def build_stubs() -> None:
    """The wheels link to AMD's profilers, which Debian lacks, and to a monitor that it renames."""
    STUBS.mkdir()
    build_stub("libroctracer64.so.4", ["roctracer_start", "roctracer_stop"], "ROCTRACER_4.0")
    build_stub("librocprofiler-sdk.so.1", [f"rocprofiler_{name}" for name in SDK_FUNCTIONS])
    build_stub("librocm_smi64.so.1")
    for part in ("attach", "rocpd", "roctx"):
        build_stub(f"librocprofiler-sdk-{part}.so.1")


def install_frameworks() -> dict[str, str]:
    """Returns the variables with which Python finds them."""
    require("rocm-7.2")
    ROCM_7_2.install(*PACKAGES)
    install_wheels(WHEELS, "framework-requirements.txt")
    folder(STUBS, build_stubs)
    return {"PYTHONPATH": str(WHEELS), "LD_LIBRARY_PATH": str(STUBS)}
