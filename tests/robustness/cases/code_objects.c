// Damaged code objects get a status and a reason.
#include "suite.h"

#define SAMPLE "loader/tests/objects/sample-v5.hsaco"
// A changed size must not become gigabytes to fill.
#define MACHINE "gfx1100 vram=32M"

// The copy has exactly the file's size, so that valgrind sees a read past its end.
static hsa_status_t try_file(const char *bytes, size_t size) {
    hsa_executable_t executable;
    struct file copy = {memcpy(malloc(size), bytes, size), size};
    hsa_status_t status = load(gpus, copy, &executable);
    // Only a lack of memory goes without a line, and a panic would give the plain error.
    CHECK(!status || said("hsa_executable_load") || status == HSA_STATUS_ERROR_OUT_OF_RESOURCES);
    CHECK(status != HSA_STATUS_ERROR);
    OK(hsa_executable_destroy(executable));
    hsa_code_object_t object;
    hsa_status_t parsed = hsa_code_object_deserialize(copy.bytes, size, NULL, &object);
    CHECK(parsed != HSA_STATUS_ERROR);
    if (!parsed)
        OK(hsa_code_object_destroy(object));
    free(copy.bytes);
    return status;
}

CASE(a_file_is_cut_anywhere, MACHINE) {
    const char *paths[] = {SAMPLE, "loader/tests/objects/plain.bundle", "loader/tests/objects/zstd.bundle"};
    start();
    quiet = true;
    for (size_t i = 0; i < COUNT(paths); i++) {
        struct file file = read_file(paths[i]);
        for (size_t size = 1; size < file.size; size += 100 / repeats(100))
            EXPECT(try_file(file.bytes, size), HSA_STATUS_ERROR_INVALID_CODE_OBJECT);
        OK(try_file(file.bytes, file.size));
        free(file.bytes);
    }
}

CASE(any_word_of_a_file_is_changed, MACHINE) {
    start();
    quiet = true;
    struct file file = read_file("loader/tests/objects/generic-v6.hsaco");
    int loaded = 0, refused = 0;
    for (size_t i = 0; i < file.size / 4; i += 100 / repeats(100)) {
        uint32_t *word = (uint32_t *)file.bytes + i, original = *word;
        *word = original ? ~original : 0x7fffffff;
        try_file(file.bytes, file.size) ? refused++ : loaded++;
        *word = original;
    }
    printf("%d loaded, %d refused\n", loaded, refused);
    CHECK(loaded && refused);
    free(file.bytes);
    OK(hsa_shut_down());
    expect_at_most(connection_usage());
}

CASE(other_files_are_named_for_what_they_are, MACHINE) {
    start();
    struct file unlinked = read_file("loader/tests/objects/unlinked.o");
    checkout = "";
    struct file host = read_file("bin/true"), bitcode = {(char[64]){"BC\xc0\xde"}, 64};
    const struct {
        struct file file;
        const char *reason;
    } files[] = {{unlinked, "link"}, {host, "host"}, {bitcode, "bitcode"}};
    for (size_t i = 0; i < COUNT(files); i++) {
        hsa_executable_t executable;
        EXPECT(load(gpus, files[i].file, &executable), HSA_STATUS_ERROR_INVALID_CODE_OBJECT);
        CHECK(said(files[i].reason));
    }
    free(unlinked.bytes);
    free(host.bytes);
}
