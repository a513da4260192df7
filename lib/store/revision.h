/* What references were last found to name, for use offline. */
#ifndef GK_STORE_REVISION_H
#define GK_STORE_REVISION_H

#include "store/internal.h"

/* Folders of the cache, with a record for each reference. */
#define GK_SEEN "seen"     /* the revision that any tool last located */
#define GK_KEPT "kept"     /* the revision that was fetched whole */
#define GK_LISTED "listed" /* all the models that it named */
#define GK_PLACED "placed" /* a folder for each of the user's folders, with what was fetched into it */

/* The name of a reference's record. */
gk_key gk_revision_name(const char *reference);
bool gk_revision_load(gk_store *store, const char *folder, const gk_key *name, struct gk_located *located);
bool gk_revision_save_as(gk_store *store, const char *folder, const gk_key *name, const struct gk_located *located,
                         gk_error *err);
/* Saves it under the reference that was asked for, and under its own. */
bool gk_revision_save(gk_store *store, const char *folder, const char *reference, const struct gk_located *located,
                      gk_error *err);
/* Asks the origin, and remembers the answer. */
bool gk_revision_refresh(gk_store *store, const struct gk_reference *reference, struct gk_located *located,
                         gk_error *err);
/* The revision that was fetched whole, else the one last seen. */
bool gk_revision_recall(gk_store *store, const char *reference, struct gk_located *located);
/* After `err` from the origin: whether a cached revision may stand in. */
bool gk_revision_stand_in(gk_store *store, const struct gk_reference *reference, struct gk_located *located,
                          gk_error *err);

/* A model's files: its parts, then its side files, then its projector. */
size_t gk_origin_count(const struct gk_located *located);
struct gk_origin *gk_origin_at(const struct gk_located *located, size_t index);

#endif
