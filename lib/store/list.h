/* A ring of items that carry their own links, so that any of them is removed in constant time. */
#ifndef GK_STORE_LIST_H
#define GK_STORE_LIST_H

#include <stdbool.h>
#include <stddef.h>

/* Both a ring's head and an item's place in it. */
typedef struct gk_ring {
    struct gk_ring *next, *previous;
} gk_ring;

#define GK_ITEM(link, type, member) ((type *)(void *)((char *)(link)-offsetof(type, member)))

/* The body may remove the item at `link`, and no other. */
#define GK_EACH(link, head)                                                                                            \
    for (gk_ring * (link) = (head)->next, *link##_next = (link)->next; (link) != (head);                               \
         (link) = link##_next, link##_next = (link)->next)

static inline void gk_ring_init(gk_ring *head) {
    head->next = head->previous = head;
}

static inline bool gk_ring_empty(const gk_ring *head) {
    return head->next == head;
}

static inline void gk_ring_insert_after(gk_ring *place, gk_ring *link) {
    link->next = place->next;
    link->previous = place;
    place->next->previous = link;
    place->next = link;
}

static inline void gk_ring_append(gk_ring *head, gk_ring *link) {
    gk_ring_insert_after(head->previous, link);
}

/* Harmless on a link that was removed before. */
static inline void gk_ring_remove(gk_ring *link) {
    link->previous->next = link->next;
    link->next->previous = link->previous;
    gk_ring_init(link);
}

#endif
