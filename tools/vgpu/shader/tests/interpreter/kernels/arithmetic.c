// Each work-item reads three operands from its record, and writes results after them.

#define KERNEL __attribute__((amdgpu_kernel, visibility("protected"))) void
#define GLOBAL __attribute__((address_space(1)))

typedef struct {
    unsigned long operands[3], results[5];
} Record;

#define ROUNDING(name, type, suffix, narrow)                                                       \
    KERNEL name(GLOBAL Record *records) {                                                          \
        GLOBAL Record *record = records + __builtin_amdgcn_workitem_id_x();                        \
        type a = record->operands[0], b = record->operands[1], c = record->operands[2], result;    \
        __asm__("v_add_" suffix " %0, %1, %2" : "=v"(result) : "v"(a), "v"(b));                    \
        record->results[0] = result;                                                               \
        __asm__("v_mul_" suffix " %0, %1, %2" : "=v"(result) : "v"(a), "v"(b));                    \
        record->results[1] = result;                                                               \
        __asm__("v_fma_" suffix " %0, %1, %2, %3" : "=v"(result) : "v"(a), "v"(b), "v"(c));        \
        record->results[2] = result;                                                               \
        unsigned converted;                                                                        \
        __asm__(narrow " %0, %1" : "=v"(converted) : "v"(a));                                      \
        record->results[3] = converted;                                                            \
    }

ROUNDING(round_f16, unsigned, "f16", "v_cvt_f32_f16")
ROUNDING(round_f32, unsigned, "f32", "v_cvt_f16_f32")
ROUNDING(round_f64, unsigned long, "f64", "v_cvt_f32_f64")

// The compiler's own sequences, which must be exact.
#define DIVISION(name, type, root)                                                                 \
    KERNEL name(GLOBAL Record *records) {                                                          \
        GLOBAL Record *record = records + __builtin_amdgcn_workitem_id_x();                        \
        type a = *(GLOBAL type *)&record->operands[0], b = *(GLOBAL type *)&record->operands[1];   \
        *(GLOBAL type *)&record->results[0] = a / b;                                               \
        *(GLOBAL type *)&record->results[1] = root(a);                                             \
    }

DIVISION(divide_f32, float, __builtin_sqrtf)
DIVISION(divide_f64, double, __builtin_sqrt)

KERNEL divide_integers(GLOBAL Record *records) {
    GLOBAL Record *record = records + __builtin_amdgcn_workitem_id_x();
    unsigned long a = record->operands[0], b = record->operands[1];
    record->results[0] = a / b;
    record->results[1] = (long)a % (long)b;
    record->results[2] = (unsigned)a / (unsigned)b;
    record->results[3] = (int)a % (int)b;
}
