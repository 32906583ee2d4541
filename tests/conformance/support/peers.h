// For the cases about several GPUs.
#pragma once

#include "suite.h"

enum { ROOM = 8192 };

// Each of the first two GPUs, with each of its first four peers.
#define EACH_PAIR(own, peer)                                                                       \
    EACH_GPU(own) EACH_GPU(peer) if (own != peer && own < gpus + 2 && peer < gpus + 5)

static inline bool reaches_memory_of(const struct agent *own, const struct agent *peer) {
    return pool_access(own->handle, peer->coarse) != HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED;
}

static inline void *allocate_for_both(const struct agent *owner, const struct agent *user) {
    void *memory = allocate(owner->coarse, ROOM);
    MUST(hsa_amd_agents_allow_access(2, (hsa_agent_t[]){owner->handle, user->handle}, NULL, memory));
    return memory;
}
