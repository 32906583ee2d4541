// Lanes that go separate ways, calls, and private memory.

TABLE(divergent_loops) {
    u32 steps = 0;
    for (u64 n = a % 200 + 1; n != 1; n = n & 1 ? 3 * n + 1 : n / 2)
        steps++;
    EMIT(steps);

    u32 sum = 0;
    for (u32 i = 0; i < b % 9; i++) {
        if (a >> i & 1)
            continue;
        for (u32 j = i; j < 12; j++) {
            if ((b >> j & 7) == 5)
                break;
            if (sum > 150)
                goto done;
            sum += i * j + 1;
        }
    }
    sum += 1000;
done:
    EMIT(sum);
    if (a % 3 == 0)
        return;
    EMIT(1);
}

TABLE(switches) {
    u32 value = b;
    for (u32 i = 0; i < 8; i++) {
        switch (a >> 4 * i & 15) {
        case 0: value += 17; break;
        case 1: value *= 3; // Falls through.
        case 2: value ^= 0x5555; break;
        case 3: case 4: value >>= 1; break;
        case 7: continue;
        case 12: value = ~value; break;
        default: value -= i;
        }
        value += 1;
    }
    EMIT(value);
    switch (b % 7) {
    case 0: EMIT(31); break;
    case 1: EMIT(28); break;
    case 2: EMIT(99); break;
    case 3: EMIT(30); break;
    case 5: EMIT(7); break;
    default: EMIT(0);
    }
}

TABLE(private_arrays) {
    i16 sorted[24];
    u8 counts[5] = {0};
    u64 large[80];
    for (u32 i = 0; i < 24; i++) {
        i16 value = (a >> i) * (b | 1);
        u32 at = i;
        for (; at > 0 && sorted[at - 1] > value; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = value;
        counts[(u16)value % 5]++;
    }
    for (u32 i = 0; i < 80; i++)
        large[(i + b % 80) % 80] = a + i;
    EMIT(sorted[b % 24]);
    EMIT(counts[a % 5]);
    EMIT(large[a % 80]);
}

typedef struct __attribute__((packed)) {
    u8 tag;
    u32 count;
    u64 words[12];
    u16 check;
} Record;

CALLED Record advance(Record record, u32 index) {
    record.words[index] += record.count;
    record.check ^= record.tag;
    return record;
}

// A record has an odd size, so most accesses are unaligned.
KERNEL struct_copies(GLOBAL const Record *in, GLOBAL Record *out) {
    Record record = in[global_id(x)];
    out[global_id(x)] = advance(record, record.tag % 12);
}

// The compiler turns these into loops, since their lengths are not constant.
TABLE(memory_builtins) {
    u64 words[4] = {a, b, ~a, ~b};
    u8 *bytes = (u8 *)words;
    __builtin_memmove(bytes + a % 8, bytes + b % 8, (a >> 3) % 20);
    __builtin_memset(bytes + 20, b >> 8, (b >> 3) % 12);
    __builtin_memcpy(row, bytes, 13 + a % 19);
}

// Needs more than the 256 vector registers, so values are spilled to scratch.
KERNEL spills(GLOBAL u32 *rows, u32 rounds) {
    u32 state[260];
    rows += global_id(x) * 260;
#pragma unroll
    for (u32 i = 0; i < 260; i++)
        state[i] = rows[i];
    for (u32 round = 0; round < rounds; round++)
#pragma unroll
        for (u32 i = 0; i < 260; i++)
            state[i] = state[i] * 5 + (state[(i + 7) % 260] ^ round);
#pragma unroll
    for (u32 i = 0; i < 260; i++)
        rows[i] = state[i];
}

CALLED u32 exchange(u32 *place, u32 value) {
    u32 old = *place;
    *place = value;
    return old;
}

// One flat instruction reaches scratch, LDS and global memory in different lanes.
KERNEL generic_pointers(GLOBAL u32 *in_global, GLOBAL u32 *out) {
    SHARED u32 in_lds[64];
    u32 i = local_id(x), on_stack = 100 + i;
    in_lds[i] = 200 + i;
    u32 *places[3] = {&on_stack, (u32 *)&in_lds[i], &in_global[i]};
    out[3 * i] = exchange(places[i % 3], 7);
    out[3 * i + 1] = on_stack;
    out[3 * i + 2] = in_lds[i];
}

// OpenCL C has neither recursion nor function pointers.
#ifndef __OPENCL_C_VERSION__

CALLED u32 fibonacci(u32 n) {
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

// Each frame holds an array that the next frame reads.
CALLED u64 descend(const u64 *above, u32 depth) {
    u64 frame[4];
    for (u32 i = 0; i < 4; i++)
        frame[i] = above[(i + depth) % 4] * 3 + i;
    return depth == 0 ? frame[0] : descend(frame, depth - 1) ^ frame[depth % 4];
}

TABLE(recursion) {
    EMIT(fibonacci(a % 10));
    EMIT(descend((u64[]){a, b, 1, 2}, b % 30));
}

static u64 add(u64 x, u64 y) { return x + y; }
static u64 multiply(u64 x, u64 y) { return x * y; }
static u64 modulo(u64 x, u64 y) { return x % (y | 1); }
EXPORTED u64 (*operations[3])(u64, u64) = {add, multiply, modulo};

TABLE(function_pointers) {
    EMIT(operations[a % 3](a, b));
    EMIT(operations[group_id(x) / 1000 + 1](b, b));
}

#endif
