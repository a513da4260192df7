/* Reads JSON a byte at a time against a grammar. It takes a byte only if the value can still be finished. */
#ifndef GK_TEXT_GRAMMAR_READER_H
#define GK_TEXT_GRAMMAR_READER_H

#include "base/map.h"
#include "text/grammar_shape.h"

/* A frame is the place within one value, and names the frame to go back to, so its number stands for a whole stack.
 * Equal frames have one number. Start from {.grammar = ...}. */
typedef struct {
    const gk_grammar *grammar;
    GK_LIST(const struct gk_frame *) frames;
    gk_map numbers;
    gk_arena arena;
    GK_LIST(uint32_t) reached; /* what gk_frame_step gave */
} gk_json_reader;

uint32_t gk_frame_first(gk_json_reader *reader);
/* Appends to `reached` each frame that `byte` can lead to. */
void gk_frame_step(gk_json_reader *reader, uint32_t number, uint8_t byte);
bool gk_frame_complete(const gk_json_reader *reader, uint32_t number);
/* The number in `reader` of a frame from another reader. */
uint32_t gk_frame_copy(gk_json_reader *reader, const gk_json_reader *from, uint32_t number);
void gk_json_reader_free(gk_json_reader *reader);

#endif
