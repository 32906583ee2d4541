// Cases, and the lines that they print: KEY, a tab and VALUE, then a tab and the expected value if
// a check failed. The key is printed before its step runs, so the runner knows which step killed
// the process, and can run the case again without it. Only the main thread may report.
#pragma once

enum case_flags {
    // The case calls start_runtime or hsa_init itself.
    UNSTARTED = 1,
    // The case needs the software GPU, or might reset a real one.
    EMULATED = 2,
};

void register_case(const char *file, const char *name, unsigned flags, void (*run)(void));

#define CASE_WITH(flags, name)                                                                     \
    static void case_##name(void);                                                                 \
    __attribute__((constructor)) static void register_##name(void) {                               \
        register_case(__FILE_NAME__, #name, flags, case_##name);                                   \
    }                                                                                              \
    static void case_##name(void)
#define CASE(name) CASE_WITH(0, name)

// The call must return HSA_STATUS_SUCCESS, HSA_STATUS_ERROR_<error> or the given status.
#define OK(...) STEP(#__VA_ARGS__, expect_status((__VA_ARGS__), HSA_STATUS_SUCCESS))
#define FAILS(error, ...)                                                                          \
    STEP(#__VA_ARGS__, expect_status((__VA_ARGS__), HSA_STATUS_ERROR_##error))
#define RETURNS(status, ...) STEP(#__VA_ARGS__, expect_status((__VA_ARGS__), status))
// The call must fail, and the specification does not say how.
#define REFUSED(...) STEP(#__VA_ARGS__, expect_error((__VA_ARGS__)))
#define CHECK(...) STEP(#__VA_ARGS__, expect_number(!!(__VA_ARGS__), 1))
#define EQUAL(value, expected) STEP(#value, expect_number(value, expected))

// The specification leaves these open, so they are only compared. OBSERVE is true on success.
#define OBSERVE(...) STEP(#__VA_ARGS__, show_status((__VA_ARGS__)))
#define SHOW(value) STEP(#value, show("%#llx", (unsigned long long)(value)))
#define SHOW_TEXT(text) STEP(#text, show("%s", printable(text, 200)))

// Preparation: it prints nothing, and ends the case if it fails.
#define MUST(...) require_success(#__VA_ARGS__, (__VA_ARGS__))
#define REQUIRE(...) require_success(#__VA_ARGS__, (__VA_ARGS__) ? 0 : HSA_STATUS_ERROR)

#define STEP(key, finish) ({ begin_step(key) && (finish); })

// Sets the words that start the following keys.
__attribute__((format(printf, 1, 2))) void scope(const char *format, ...);
// The case passes only if the runtime prints a report and aborts, after this call.
void expect_abort(void);

// `skipped` lists the numbers of the steps to leave out, and ends with NULL.
void start_report(char **skipped);
int end_report(void);

bool begin_step(const char *key);
__attribute__((format(printf, 1, 2))) bool show(const char *format, ...);
bool show_failure(const char *value, const char *expected);
bool show_status(hsa_status_t status);
bool expect_status(hsa_status_t status, int expected);
bool expect_error(hsa_status_t status);
bool expect_number(int64_t value, int64_t expected);
void require_success(const char *what, hsa_status_t status);

// Both return a buffer that the next call overwrites.
const char *status_name(int status);
const char *printable(const char *text, size_t limit);

// Every status of the headers, up to one with no name.
extern const struct status {
    int value;
    const char *name;
} statuses[];
