/* The lists of queue(3) that Loam uses, for a C library that has none. The compiler looks in this
 * folder last. */
#pragma once

#include <stddef.h>

/* ---- Singly linked ---- */

#define SLIST_HEAD(name, type)                                                                     \
    struct name {                                                                                  \
        struct type *first;                                                                        \
    }
#define SLIST_ENTRY(type)                                                                          \
    struct {                                                                                       \
        struct type *next;                                                                         \
    }
#define SLIST_FOREACH(item, head, link)                                                            \
    for ((item) = (head)->first; (item); (item) = (item)->link.next)
#define SLIST_INSERT_HEAD(head, item, link)                                                        \
    ((void)((item)->link.next = (head)->first, (head)->first = (item)))
#define SLIST_REMOVE(head, item, type, link)                                                       \
    do {                                                                                           \
        struct type **from_ = &(head)->first;                                                      \
        while (*from_ != (item)) from_ = &(*from_)->link.next;                                     \
        *from_ = (item)->link.next;                                                                \
    } while (0)

/* ---- Each item also knows the pointer that leads to it ---- */

#define LIST_HEAD SLIST_HEAD
#define LIST_ENTRY(type)                                                                           \
    struct {                                                                                       \
        struct type *next, **from;                                                                 \
    }
#define LIST_INIT(head) ((void)((head)->first = NULL))
#define LIST_FIRST(head) ((head)->first)
#define LIST_NEXT(item, link) ((item)->link.next)
#define LIST_EMPTY(head) (!(head)->first)
#define LIST_FOREACH SLIST_FOREACH
#define LIST_INSERT_HEAD(head, item, link)                                                         \
    do {                                                                                           \
        (item)->link.next = (head)->first;                                                         \
        (item)->link.from = &(head)->first;                                                        \
        if ((head)->first) (head)->first->link.from = &(item)->link.next;                          \
        (head)->first = (item);                                                                    \
    } while (0)
#define LIST_REMOVE(item, link)                                                                    \
    do {                                                                                           \
        if ((item)->link.next) (item)->link.next->link.from = (item)->link.from;                   \
        *(item)->link.from = (item)->link.next;                                                    \
    } while (0)

/* ---- Doubly linked, with both ends ---- */

#define TAILQ_HEAD(name, type)                                                                     \
    struct name {                                                                                  \
        struct type *first, *last;                                                                 \
    }
#define TAILQ_ENTRY(type)                                                                          \
    struct {                                                                                       \
        struct type *next, *previous, **from;                                                      \
    }
#define TAILQ_INIT(head) ((void)((head)->first = (head)->last = NULL))
#define TAILQ_FIRST LIST_FIRST
#define TAILQ_NEXT LIST_NEXT
#define TAILQ_EMPTY LIST_EMPTY
#define TAILQ_FOREACH SLIST_FOREACH
#define TAILQ_LAST(head, name) ((head)->last)
#define TAILQ_PREV(item, name, link) ((item)->link.previous)
#define TAILQ_INSERT_TAIL(head, item, link)                                                        \
    do {                                                                                           \
        (item)->link.next = NULL;                                                                  \
        (item)->link.previous = (head)->last;                                                      \
        (item)->link.from = (head)->last ? &(head)->last->link.next : &(head)->first;              \
        (head)->last = *(item)->link.from = (item);                                                \
    } while (0)
#define TAILQ_INSERT_BEFORE(later, item, link)                                                     \
    do {                                                                                           \
        (item)->link = (later)->link;                                                              \
        (item)->link.next = (later);                                                               \
        (later)->link.from = &(item)->link.next;                                                   \
        (later)->link.previous = *(item)->link.from = (item);                                      \
    } while (0)
#define TAILQ_REMOVE(head, item, link)                                                             \
    do {                                                                                           \
        *((item)->link.next ? &(item)->link.next->link.previous : &(head)->last) =                 \
            (item)->link.previous;                                                                 \
        LIST_REMOVE(item, link);                                                                   \
    } while (0)
