/* What the header of one GGUF or safetensors file says. No I/O, and no length is trusted. */
#ifndef GK_FORMAT_HEADER_H
#define GK_FORMAT_HEADER_H

#include "base/alloc.h"
#include "base/size.h"
#include "format/type.h"
#include "format/value.h"

enum { GK_MAX_DIMS = 8, GK_MAX_NESTING = 16, GK_MAX_KEYS = 1 << 16, GK_MAX_TENSORS = 1 << 20 };
#define GK_MAX_HEADER (256 * GK_MIB)
#define GK_SIZE_UNKNOWN UINT64_MAX

typedef enum { GK_FORMAT_GGUF, GK_FORMAT_SAFETENSORS } gk_file_format;

typedef struct {
    gk_str key; /* a NUL follows it */
    gk_value value;
} gk_entry;

typedef struct {
    gk_str name;           /* a NUL follows it */
    const char *type_name; /* also for a type that gk_type_find does not know */
    gk_type type;
    uint32_t dims;
    uint64_t shape[GK_MAX_DIMS]; /* the row length first, in both formats; 1 from `dims` on */
    uint64_t values;             /* the product of the shape */
    uint64_t offset;             /* from the start of its file */
    uint64_t bytes;
    uint32_t part; /* which of the model's files, from 0 */
    /* False if `bytes` does not follow from the type and the shape: the type is unknown, or a row ends within a block.
     * `bytes` is then the room that the file gives the tensor. */
    bool sized;
} gk_tensor;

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
