/* What the header of one GGUF or safetensors file says. No I/O, and no length is trusted. */
#ifndef GK_FORMAT_HEADER_H
#define GK_FORMAT_HEADER_H

#include "base/alloc.h"
#include "base/size.h"
#include "format/type.h"
#include "format/value.h"

enum { GK_MAX_NESTING = 16, GK_MAX_KEYS = 1 << 16, GK_MAX_TENSORS = 1 << 20 };
#define GK_MAX_HEADER (256 * GK_MIB)
#define GK_SIZE_UNKNOWN UINT64_MAX

typedef enum { GK_FORMAT_GGUF, GK_FORMAT_SAFETENSORS } gk_file_format;

/* Keys and tensors are in the file's order, repeats included. A tensor may lie past the file's end. */
typedef struct {
    gk_file_format format;
    uint32_t version; /* of GGUF */
    bool big_endian;
    uint32_t alignment;
    uint64_t size;       /* of the header itself */
    uint64_t data_start; /* `size`, padded */
    gk_entry *entries;   /* of safetensors: the strings in __metadata__ */
    size_t entry_count;
    gk_tensor *tensors;
    size_t tensor_count;
    gk_arena arena;
} gk_header;

/* The first value with this key, or NULL. */
const gk_value *gk_header_get(const gk_header *header, const char *key);
/* The tensors in the order of their data. The caller frees the array. */
const gk_tensor **gk_header_by_offset(const gk_header *header);
void gk_header_free(gk_header *header);

#endif
