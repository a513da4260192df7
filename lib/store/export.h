/* Whole fetches whose destination is an S3 store. */
#ifndef GK_STORE_EXPORT_H
#define GK_STORE_EXPORT_H

#include "store/fetch.h"

/* Whether the options' folder, which may be NULL, is s3://BUCKET/PREFIX. */
bool gk_is_export(const gk_fetch_options *options);
/* As gk_fetch_whole; the path is the first object's reference. Open the store with `no_disk` to leave no local copy. */
bool gk_export(gk_store *store, const struct gk_reference *reference, const gk_fetch_options *options,
               gk_fetched *fetched, gk_error *err);

#endif
