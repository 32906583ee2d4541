// One lane's call to the host, made by hand, since the tests have no device library.

typedef unsigned u32;
typedef unsigned long u64;
#define GLOBAL __attribute__((address_space(1)))
#define CONSTANT __attribute__((address_space(4)))

struct header {
    u64 next, lanes;
    u32 service, control;
};

struct mailbox {
    GLOBAL struct header *headers;
    GLOBAL u64 (*payloads)[64 * 8];
    GLOBAL u64 *doorbell;
    u64 free, ready, index_mask;
};

// Sends `slot` as lane 0, and overwrites its start with the answer. Traps afterwards if asked to.
__attribute__((amdgpu_kernel, visibility("protected"))) void call_host(u32 service,
                                                                       GLOBAL u64 *slot, u32 trap) {
    GLOBAL struct mailbox *box = (GLOBAL void *)((CONSTANT u64 *)__builtin_amdgcn_implicitarg_ptr())[10];
    // This is the only wave, so the packet can stay on top of the free stack.
    u64 link = box->free, index = link & box->index_mask;
    GLOBAL struct header *header = &box->headers[index];
    *header = (struct header){.lanes = 1, .service = service, .control = 1};
    for (int i = 0; i < 8; i++)
        box->payloads[index][i] = slot[i];
    __atomic_store_n(&box->ready, link, __ATOMIC_RELEASE);

    // The doorbell is an amd_signal_t: its kind, value, mailbox and event.
    __atomic_fetch_add(&box->doorbell[1], 1, __ATOMIC_RELEASE);
    u32 event = __builtin_amdgcn_readfirstlane((u32)box->doorbell[3]);
    __atomic_store_n((GLOBAL u64 *)box->doorbell[2], event, __ATOMIC_RELEASE);
    __builtin_amdgcn_s_sendmsg(1, event);

    while (__atomic_load_n(&header->control, __ATOMIC_ACQUIRE))
        __builtin_amdgcn_s_sleep(64);
    slot[0] = box->payloads[index][0];
    if (trap)
        __builtin_trap();
}
