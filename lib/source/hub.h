/* The Hugging Face Hub's addresses and listings. */
#ifndef GK_SOURCE_HUB_H
#define GK_SOURCE_HUB_H

#include "source/listing.h"

/* The shortest text for a path or a tag (either may be absent) in the repository and revision of `reference`. */
const char *gk_hub_reference(gk_arena *arena, const struct gk_reference *reference, const char *path, const char *tag);

typedef struct {
    const char *repository, *commit, *path;
} gk_hub_file;

/* Takes apart an origin's address. */
gk_hub_file gk_hub_file_of(gk_arena *arena, const char *address);
const char *gk_hub_file_url(gk_arena *arena, gk_hub_file file);

/* Sets the revision, and lists the files unless it is `known`, which may be NULL. */
bool gk_hub_list(gk_listing *listing, const char *known, gk_error *err);

#endif
