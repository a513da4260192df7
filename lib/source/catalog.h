/* A listing's files, grouped into models. For this folder alone. */
#ifndef GK_SOURCE_CATALOG_H
#define GK_SOURCE_CATALOG_H

#include "format/split.h"
#include "source/listing.h"

typedef struct {
    GK_LIST(const gk_listed *) parts; /* those that are there, in order; none if another group took them */
    const char *path;                 /* of the first */
    gk_str folder;                    /* with its slash, or empty */
    gk_split split;
    bool checkpoint;
    const gk_listed *index; /* or NULL */
    const char *missing;    /* the first part that is not there, or NULL */
    size_t missing_count;
} gk_group;

typedef GK_LIST(gk_group) gk_catalog;

/* Sorts the listing's files by path. */
bool gk_catalog_build(gk_catalog *catalog, gk_listing *listing, gk_error *err);
void gk_catalog_free(gk_catalog *catalog);
/* After gk_catalog_build: the file `name` in `folder`, or NULL. */
const gk_listed *gk_listing_find(const gk_listing *listing, gk_str folder, const char *name);
gk_str gk_folder_of(const char *path);

#endif
