/* Tensor types, numbered as in GGUF. */
#ifndef GK_FORMAT_TYPE_H
#define GK_FORMAT_TYPE_H

#include "ggufkit.h"

/* Any number may stand in a file. These are the ones that the code names. */
enum {
    GK_F32 = 0,
    GK_F16 = 1,
    GK_Q4_0 = 2,
    GK_Q4_1 = 3,
    GK_Q5_0 = 6,
    GK_Q5_1 = 7,
    GK_Q8_0 = 8,
    GK_Q2_K = 10,
    GK_Q3_K = 11,
    GK_Q4_K = 12,
    GK_Q5_K = 13,
    GK_Q6_K = 14,
    GK_IQ2_XXS = 16,
    GK_IQ2_XS = 17,
    GK_IQ3_XXS = 18,
    GK_IQ1_S = 19,
    GK_IQ4_NL = 20,
    GK_IQ3_S = 21,
    GK_IQ2_S = 22,
    GK_IQ4_XS = 23,
    GK_I8 = 24,
    GK_I16 = 25,
    GK_I32 = 26,
    GK_I64 = 27,
    GK_F64 = 28,
    GK_IQ1_M = 29,
    GK_BF16 = 30,
    GK_TQ1_0 = 34,
    GK_TQ2_0 = 35,
    GK_I2_S = 36,
    GK_MXFP4 = 39,
    GK_NVFP4 = 40,
    GK_Q1_0 = 41,
    GK_Q2_0 = 42,
    GK_F8_E4M3 = 43,
    /* Safetensors types that GGUF has no number for. */
    GK_BOOL = 0x10000,
    GK_U8,
    GK_U16,
    GK_U32,
    GK_U64,
    GK_C64,
    GK_F4,
    GK_F6_E2M3,
    GK_F6_E3M2,
    GK_F8_E5M2,
    GK_F8_E8M0,
    GK_F8_E4M3FNUZ,
    GK_F8_E5M2FNUZ,
    GK_UNKNOWN_TYPE,
};

typedef struct {
    const char *name;
    uint16_t block_values, block_bytes;
    uint8_t row_extra; /* bytes that each row has beyond its blocks */
} gk_type_info;

/* NULL for an unknown type. */
const gk_type_info *gk_type_find(gk_type type);
/* In any letter case. */
bool gk_type_named(const char *name, gk_type *type);
/* For a known type, and a whole number of its blocks. */
uint64_t gk_row_bytes(gk_type type, uint64_t values);

#endif
