"""Starts the HSA runtime, loads each file on the last agent, and prints the statuses."""

import sys
from ctypes import CDLL, CFUNCTYPE, byref, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path

PROFILE_FULL = 1


def load(hsa: CDLL, code: bytes) -> int:
    agents: list[int] = []

    def collect(agent: int, _: object) -> int:
        agents.append(agent)
        return 0

    hsa.hsa_iterate_agents(CFUNCTYPE(c_int, c_uint64, c_void_p)(collect), None)
    reader, executable = c_uint64(), c_uint64()
    hsa.hsa_code_object_reader_create_from_memory(code, c_size_t(len(code)), byref(reader))
    hsa.hsa_executable_create_alt(PROFILE_FULL, 0, None, byref(executable))
    agent = c_uint64(agents[-1])
    return int(hsa.hsa_executable_load_agent_code_object(executable, agent, reader, None, None))


runtime = CDLL("libhsa-runtime64.so.1")
print(f"started: {runtime.hsa_init():#x}")
for name in sys.argv[1:]:
    print(f"loaded: {load(runtime, Path(name).read_bytes()):#x}")
