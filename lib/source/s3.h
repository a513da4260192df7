/* Object stores that speak S3: addresses, listings and the little XML that they need. */
#ifndef GK_SOURCE_S3_H
#define GK_SOURCE_S3_H

#include "source/listing.h"

/* Where an upload leaves the SHA-256 of the whole object, and the identity of the file that it copied. */
#define GK_S3_SHA256_HEADER "x-amz-meta-sha256"
#define GK_S3_ORIGIN_HEADER "x-amz-meta-origin"

/* The URL of s3://BUCKET/KEY. libcurl signs `query` as it stands, so it must be sorted and encoded, or NULL. */
const char *gk_s3_url(gk_arena *arena, const char *address, const char *query);
/* Lists the reference's path as a folder. */
bool gk_s3_list(gk_listing *listing, gk_error *err);

/* Finds the next <tag>, gives what is inside it, and moves `xml` past it. */
bool gk_xml_next(gk_str *xml, const char *tag, gk_str *inside);
/* The text of the first <tag>, or NULL. */
const char *gk_xml_text(gk_arena *arena, gk_str xml, const char *tag);

#endif
