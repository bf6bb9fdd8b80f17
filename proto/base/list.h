/* Implements an intrusive circular list. A node that is in no list points to itself. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct list {
    struct list *next;
    struct list *previous;
};

#define container_of(pointer, type, member) \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

#define LIST_INIT(name)  \
    {                    \
        &(name), &(name) \
    }

/* The body may remove `item`, but no other. */
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names
#define list_for_each(type, item, head, member)                                                   \
    for (type *item = list_item((head)->next, head, offsetof(type, member)), *item##_next = NULL; \
         item && (item##_next = list_item(item->member.next, head, offsetof(type, member)), 1);   \
         item = item##_next)
// NOLINTEND(bugprone-macro-parentheses)

#define list_first(type, head, member) \
    ((type *)list_item((head)->next, head, offsetof(type, member)))

static inline void *list_item(struct list *node, const struct list *head, size_t offset)
{
    return node == head ? NULL : (char *)node - offset;
}

static inline void list_init(struct list *list)
{
    list->next = list->previous = list;
}

static inline bool list_is_empty(const struct list *list)
{
    return list->next == list;
}

static inline void list_append(struct list *head, struct list *node)
{
    node->previous = head->previous;
    node->next = head;
    head->previous->next = node;
    head->previous = node;
}

static inline void list_remove(struct list *node)
{
    node->previous->next = node->next;
    node->next->previous = node->previous;
    list_init(node);
}
