// Every export gets every kind of bad argument, one at a time, while its others are good.
#include "suite.h"

#include "exports.h"

// Every parameter is an integer or a pointer, so one signature serves to call them all.
#define MOST_PARAMETERS 12
typedef hsa_status_t any_function(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                                  uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);

static const int statuses[KINDS] = {
    [AGENT] = HSA_STATUS_ERROR_INVALID_AGENT,
    [SIGNAL] = HSA_STATUS_ERROR_INVALID_SIGNAL,
    [SIGNAL_GROUP] = HSA_STATUS_ERROR_INVALID_SIGNAL_GROUP,
    [REGION] = HSA_STATUS_ERROR_INVALID_REGION,
    [AMD_MEMORY_POOL] = HSA_STATUS_ERROR_INVALID_MEMORY_POOL,
    [CACHE] = HSA_STATUS_ERROR_INVALID_CACHE,
    [ISA] = HSA_STATUS_ERROR_INVALID_ISA,
    [WAVEFRONT] = HSA_STATUS_ERROR_INVALID_WAVEFRONT,
    [EXECUTABLE] = HSA_STATUS_ERROR_INVALID_EXECUTABLE,
    [EXECUTABLE_SYMBOL] = HSA_STATUS_ERROR_INVALID_EXECUTABLE_SYMBOL,
    [CODE_OBJECT] = HSA_STATUS_ERROR_INVALID_CODE_OBJECT,
    [CODE_SYMBOL] = HSA_STATUS_ERROR_INVALID_CODE_SYMBOL,
    [CODE_OBJECT_READER] = HSA_STATUS_ERROR_INVALID_CODE_OBJECT_READER,
    [LOADED_CODE_OBJECT] = HSA_STATUS_ERROR_INVALID_CODE_OBJECT,
    [QUEUE] = HSA_STATUS_ERROR_INVALID_QUEUE,
    [EXT_IMAGE] = HSA_STATUS_ERROR_INVALID_ARGUMENT,
    [EXT_SAMPLER] = HSA_STATUS_ERROR_INVALID_ARGUMENT,
};

// Where null is allowed, or the pointer is only handed back. A bare name is any function's.
static const char *const optional[] = {
    "data", "user_data", "arg", "options", "module_name", "loaded_code_object",
    "hsa_amd_memory_pool_free ptr", "hsa_memory_free ptr", "hsa_amd_memory_unlock host_ptr",
    "hsa_memory_register ptr", "hsa_memory_deregister ptr", "hsa_amd_enable_logging file",
    "hsa_amd_interop_unmap_buffer ptr",
    // The other arguments make these lists empty or unused.
    "hsa_amd_signal_create consumers", "hsa_amd_signal_batch_create consumers",
    "hsa_ven_amd_loader_query_segment_descriptors segment_descriptors",
};

// Parameters whose bad handle is refused with another status than its kind's.
static const char *const exceptional[] = {
    // No one number suits all the other arguments.
    "hsa_amd_memory_async_copy_rect completion_signal",
    "hsa_amd_memory_lock_to_pool pool",
    // The header names INVALID_ARGUMENT.
    "hsa_amd_vmem_handle_create pool",
    // The header has it ignored unless the symbol is an agent's.
    "hsa_executable_get_symbol agent",
};

static hsa_ven_amd_loader_1_03_pfn_t loader;
static uint64_t good[KINDS], stale[KINDS];
static struct file code;
static int problems, calls;

static bool is_listed(const char *const *list, size_t count, const struct export *function, int place) {
    char full[128];
    const char *name = function->parameters[place].name;
    snprintf(full, sizeof full, "%s %s", function->name, name);
    for (size_t i = 0; i < count; i++)
        if (!strcmp(list[i], name) || !strcmp(list[i], full))
            return true;
    return false;
}

static uint64_t do_nothing(void) { return 0; }

// Calls with `value` at `place`, `number` for each other number, and zeroed memory for each pointer.
static hsa_status_t call(const struct export *function, int number, int place, uint64_t value) {
    static uint64_t memory[MOST_PARAMETERS][512];
    uint64_t a[MOST_PARAMETERS];
    for (int i = 0; i < MOST_PARAMETERS; i++) {
        enum kind kind = function->parameters[i].kind;
        a[i] = i == place         ? value
               : kind == POINTER  ? (uint64_t)memset(memory[i], 0, sizeof memory[i])
               : kind == CALLBACK ? (uint64_t)do_nothing
               : kind < AGENT     ? number
                                  : good[kind];
    }
    any_function *target = function->address ?: ((void **)&loader)[function->table_offset / 8];
    calls++;
    return target(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11]);
}

static void complain(const struct export *function, int place, const char *what, int status) {
    const char *parameter = place < 0 ? "" : function->parameters[place].name;
    printf("%s %s: %s gave %#x\n", function->name, parameter, what, status);
    problems++;
}

void expect_every_export_uninitialized(void) {
    for (const struct export *it = exports; it->name; it++) {
        if (!strcmp(it->name, "hsa_init") || !strcmp(it->name, "hsa_status_string") ||
            !it->has_status || !(it->address || loader.hsa_ven_amd_loader_query_host_address))
            continue;
        hsa_status_t status = call(it, 1, -1, 0);
        if (status != HSA_STATUS_ERROR_NOT_INITIALIZED)
            complain(it, -1, "no library", status);
    }
    CHECK(!problems && calls > 100);
}

static hsa_status_t keep(uint64_t handle, uint64_t *place) {
    *place = handle;
    return HSA_STATUS_SUCCESS;
}

static hsa_status_t keep_part(uint64_t owner, uint64_t handle, uint64_t *place) {
    return keep(handle, place);
}

#define AS(type, kind) ((type *)&handles[kind])

static void create_objects(uint64_t *handles) {
    hsa_agent_t gpu = *AS(hsa_agent_t, AGENT) = gpus->handle;
    handles[AMD_MEMORY_POOL] = cpu.pool.handle;
    handles[REGION] = cpu.pool.handle;
    handles[SIGNAL] = new_signal(0).handle;
    OK(hsa_agent_iterate_caches(gpu, (void *)keep, &handles[CACHE]));
    OK(hsa_agent_get_info(gpu, HSA_AGENT_INFO_ISA, &handles[ISA]));
    OK(hsa_isa_iterate_wavefronts(*AS(hsa_isa_t, ISA), (void *)keep, &handles[WAVEFRONT]));
    OK(hsa_signal_group_create(1, (hsa_signal_t[]){new_signal(0)}, 1, &gpu,
                               AS(hsa_signal_group_t, SIGNAL_GROUP)));
    OK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, AS(hsa_queue_t *, QUEUE)));
    OK(hsa_code_object_deserialize(code.bytes, code.size, NULL, AS(hsa_code_object_t, CODE_OBJECT)));
    OK(hsa_code_object_iterate_symbols(*AS(hsa_code_object_t, CODE_OBJECT), (void *)keep_part,
                                       &handles[CODE_SYMBOL]));
    hsa_code_object_reader_t *reader = AS(hsa_code_object_reader_t, CODE_OBJECT_READER);
    hsa_executable_t *executable = AS(hsa_executable_t, EXECUTABLE);
    OK(hsa_code_object_reader_create_from_memory(code.bytes, code.size, reader));
    OK(hsa_executable_create_alt(HSA_PROFILE_BASE, 0, NULL, executable));
    OK(hsa_executable_load_agent_code_object(*executable, gpu, *reader, NULL,
                                             AS(hsa_loaded_code_object_t, LOADED_CODE_OBJECT)));
    OK(hsa_executable_iterate_symbols(*executable, (void *)keep_part, &handles[EXECUTABLE_SYMBOL]));
    hsa_ext_image_descriptor_t line = {HSA_EXT_IMAGE_GEOMETRY_1D, 8};
    OK(hsa_ext_image_create(gpu, &line, allocate(gpus, 256), HSA_ACCESS_PERMISSION_RW,
                            AS(hsa_ext_image_t, EXT_IMAGE)));
    OK(hsa_ext_sampler_create(gpu, &(hsa_ext_sampler_descriptor_t){0},
                              AS(hsa_ext_sampler_t, EXT_SAMPLER)));
}

static void destroy_objects(uint64_t *handles) {
    OK(hsa_signal_destroy(*AS(hsa_signal_t, SIGNAL)));
    OK(hsa_signal_group_destroy(*AS(hsa_signal_group_t, SIGNAL_GROUP)));
    OK(hsa_queue_destroy(*AS(hsa_queue_t *, QUEUE)));
    OK(hsa_ext_image_destroy(gpus->handle, *AS(hsa_ext_image_t, EXT_IMAGE)));
    OK(hsa_ext_sampler_destroy(gpus->handle, *AS(hsa_ext_sampler_t, EXT_SAMPLER)));
    OK(hsa_code_object_destroy(*AS(hsa_code_object_t, CODE_OBJECT)));
    OK(hsa_code_object_reader_destroy(*AS(hsa_code_object_reader_t, CODE_OBJECT_READER)));
    OK(hsa_executable_destroy(*AS(hsa_executable_t, EXECUTABLE)));
}

static void start_with_objects(void) {
    code = read_file("loader/tests/objects/sample-v5.hsaco");
    start();
    OK(hsa_system_get_major_extension_table(HSA_EXTENSION_AMD_LOADER, 1, sizeof loader, &loader));
    create_objects(good);
    create_objects(stale);
    destroy_objects(stale);
    quiet = true;
}

// Calls `check` for each parameter of each function that does more than refuse.
static void each_parameter(void (*check)(const struct export *, int place, enum kind)) {
    for (const struct export *it = exports; it->name; it++)
        for (int place = 0; it->has_status && it->parameters[place].kind; place++)
            check(it, place, it->parameters[place].kind);
    printf("%d calls\n", calls);
    CHECK(!problems && calls > 100);
    expect_everything_works();
    OK(hsa_shut_down());
}

static bool only_refuses(hsa_status_t status) {
    return status == (hsa_status_t)HSA_STATUS_ERROR_NOT_SUPPORTED ||
           status == HSA_STATUS_ERROR_NOT_INITIALIZED || status == (hsa_status_t)XNACK_DISABLED;
}

// Another argument may be refused first, so the handle's own status need come with only one number.
static void expect_refusal(const struct export *function, int place, const char *what, uint64_t handle) {
    bool is_named = is_listed(exceptional, COUNT(exceptional), function, place) || !handle;
    // Its header names the plain error.
    if (handle && !strcmp(function->name, "hsa_amd_counted_queue_release")) {
        EXPECT(call(function, 0, place, handle), HSA_STATUS_ERROR);
        return;
    }
    hsa_status_t status;
    for (int number = 0; number <= 64; number = number ? number * 64 : 1) {
        status = call(function, number, place, handle);
        is_named |= status == statuses[function->parameters[place].kind] || only_refuses(status);
        if (status == HSA_STATUS_SUCCESS || status == HSA_STATUS_ERROR)
            return complain(function, place, what, status);
    }
    if (!is_named)
        complain(function, place, what, status);
}

static void try_bad_handles(const struct export *function, int place, enum kind kind) {
    static uint64_t zeroed[512];
    if (kind < AGENT)
        return;
    int before = problems;
    const uint64_t made_up[] = {0, 1, 4096, (uint64_t)zeroed, UINT64_MAX, 0xdeadbeefdeadbeef,
                                good[kind] ^ 1ul << 40, good[kind] + (kind == SIGNAL ? 8 : 0x7008)};
    for (size_t i = 0; i < COUNT(made_up) && problems == before; i++)
        expect_refusal(function, place, "a made-up handle", made_up[i]);
    for (enum kind other = AGENT; other < KINDS && problems == before; other++)
        if (good[other] != good[kind])
            expect_refusal(function, place, "a handle of another kind", good[other]);
    if (stale[kind] != good[kind])
        expect_refusal(function, place, "a stale handle", stale[kind]);
}

// With good arguments these give the plain error, since the mainline kernel lacks their ioctls.
static bool is_not_in_linux(const struct export *function) {
    return strstr(function->name, "_spm_") || strstr(function->name, "_pcs_") ||
           strstr(function->name, "_ais_");
}

static void try_null(const struct export *function, int place, enum kind kind) {
    if (kind != POINTER && kind != CALLBACK)
        return;
    // With a count of 0 a list may be null, so this call need only return.
    CHECK(call(function, 0, place, 0) != HSA_STATUS_ERROR || strstr(function->name, "table") ||
          is_not_in_linux(function));
    hsa_status_t status = call(function, 1, place, 0);
    if (!status && !is_listed(optional, COUNT(optional), function, place))
        complain(function, place, "null", status);
}

// A panic is the only cause of the plain error here.
static void try_wild_enums(const struct export *function, int place, enum kind kind) {
    for (uint32_t value = 0xffff; kind == ENUM && value; value <<= 8)
        if (call(function, 1, place, value) == HSA_STATUS_ERROR && !is_not_in_linux(function))
            complain(function, place, "an unknown value", HSA_STATUS_ERROR);
}

CASE(bad_handles, "gfx1100") {
    start_with_objects();
    each_parameter(try_bad_handles);
}

CASE(null_pointers, "gfx1100") {
    start_with_objects();
    each_parameter(try_null);
}

CASE(unknown_enum_values, "gfx1100") {
    start_with_objects();
    each_parameter(try_wild_enums);
}

CASE(calls_before_init_and_after_shutdown, "gfx1100") {
    expect_every_export_uninitialized();
    start_with_objects();
    OK(hsa_shut_down());
    expect_every_export_uninitialized();

    // A restart brings none of the objects back.
    start();
    uint64_t *handles = good;
    CHECK(hsa_signal_destroy(*AS(hsa_signal_t, SIGNAL)) && hsa_queue_destroy(*AS(hsa_queue_t *, QUEUE)));
    CHECK(hsa_executable_destroy(*AS(hsa_executable_t, EXECUTABLE)));
}

// These may trust a handle, but not the null one.
CASE(calls_without_a_status_survive_null, "gfx1100") {
    for (int is_started = 0; is_started < 2; is_started++) {
        if (is_started)
            start();
        for (const struct export *it = exports; it->name; it++)
            if (!it->has_status)
                call(it, 1, -1, 0);
    }
    CHECK(calls > 100);
}

CASE(unknown_flags, "gfx1100") {
    start();
    hsa_signal_t signal, bell = new_signal(0);
    hsa_region_t region = {cpu.pool.handle};
    hsa_queue_t *queue;
    for (int bit = 0; bit < 64; bit++) {
        uint64_t flag = 1ul << bit;
        EXPECT(hsa_amd_signal_create(0, 0, NULL, flag, &signal), bit < 2 ? 0 : HSA_STATUS_ERROR_INVALID_ARGUMENT);
        EXPECT(hsa_amd_enable_logging((uint8_t *)&flag, NULL), bit < 3 ? 0 : HSA_STATUS_ERROR_INVALID_ARGUMENT);
        EXPECT(hsa_soft_queue_create(region, 16, HSA_QUEUE_TYPE_MULTI, flag, bell, &queue),
               bit < 2 ? 0 : HSA_STATUS_ERROR_INVALID_ARGUMENT);
    }
}
