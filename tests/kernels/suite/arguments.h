// What a kernel gets from the loader and the runtime: arguments and global variables.

typedef struct {
    u8 tag;
    i8 step;
    u16 weights[3];
    f64 scale;
    i32 table[6];
} Settings;

KERNEL by_value(i8 tiny, u16 small, Settings settings, f32 real, i64 wide, GLOBAL i64 *out) {
    u32 i = global_id(x);
    settings.table[i % 5] += tiny;
    out[i] = settings.table[i % 6] * settings.weights[i % 3] + settings.tag * settings.step +
             small + wide + (i64)(settings.scale * real);
}

// Each of the three LDS blocks is filled before any is read, so that an overlap shows.
KERNEL lds_pointers(LOCAL u8 *bytes, GLOBAL u64 *out, LOCAL u64 *words) {
    SHARED u16 fixed[51];
    u32 i = local_id(x), count = group_size(x);
    bytes[i] = i + 1;
    words[i] = (u64)global_id(x) << 32;
    fixed[i] = i << 8;
    group_barrier();
    out[global_id(x)] = bytes[count - 1 - i] | words[(i + 1) % count] | fixed[(i + 2) % count] |
                        ((u64)words % 8) << 16;
}

// Copies the start of the hidden arguments, whose layout depends on the code object version.
KERNEL hidden_arguments(GLOBAL u8 *out, u32 count) {
    KERNARG const u8 *hidden = __builtin_amdgcn_implicitarg_ptr();
    if (global_id(x) + global_id(y) + global_id(z) == 0)
        for (u32 i = 0; i < count; i++)
            out[i] = hidden[i];
}

#define EXPORTED __attribute__((visibility("protected")))

typedef struct Node {
    GLOBAL struct Node *next;
    CONSTANT char *word;
} Node;

static GLOBAL Node last = {0, "relocation"};
static GLOBAL Node middle = {&last, "needs"};
EXPORTED GLOBAL Node first = {&middle, "this"};
EXPORTED GLOBAL u32 visits[64];
EXPORTED GLOBAL u32 bias = 1000;
EXPORTED GLOBAL u32 *GLOBAL second_half = &visits[32];
// Another object could define this too, so it is reached through the global offset table.
__attribute__((visibility("default"))) GLOBAL u32 preemptible = 50000;
static CONSTANT u16 squares[8] = {0, 1, 4, 9, 16, 25, 36, 49};

KERNEL globals(GLOBAL u32 *out) {
    u32 i = global_id(x);
    GLOBAL Node *node = &first;
    for (u32 hops = i % 3; hops > 0; hops--)
        node = node->next;
    u32 visit = i < 32 ? ++visits[i] : ++second_half[i - 32];
    out[i] = node->word[i % 4] + squares[i % 8] + visit * bias + preemptible;
}
