/* Making, joining and cutting cords. */
#include "tree.h"

#include <stdint.h>
#include <stdlib.h>

/* Text up to this long is copied: with its NUL and the collector's padding it is no larger than
 * the node that would share it. */
enum { SHORT = 46 };

/* ---- Memory ---- */

CORD_oom_fn_t CORD_oom_fn;

void CORD_set_oom_fn(CORD_oom_fn_t hook) {
    CORD_oom_fn = hook;
}

CORD_oom_fn_t CORD_get_oom_fn(void) {
    return CORD_oom_fn;
}

void CORD__call_oom_fn(void) {
    if (CORD_oom_fn) CORD_oom_fn();
    fputs("Out of memory for a cord\n", stderr);
    abort();
}

char *cord_new_text(size_t length) {
    char *text = length < PTRDIFF_MAX ? GC_malloc_atomic(length + 1) : NULL;
    if (!text) CORD__call_oom_fn();
    text[length] = '\0';
    return text;
}

static struct piece new_node(struct node contents) {
    struct node *node = GC_malloc(sizeof *node);
    if (!node) CORD__call_oom_fn();
    *node = contents;
    return (struct piece){(CORD)node, contents.length};
}

/* ---- Leaves ---- */

static struct piece new_leaf(CORD_fn fn, const void *data, size_t offset, size_t length) {
    if (!length) return (struct piece){0};
    return new_node(
        (struct node){.length = length, .fn = fn, .data = (void *)data, .offset = offset});
}

CORD cord_of_text(const char *text, size_t length) {
    return length && strnlen(text, length) == length && !text[length]
               ? text
               : new_leaf(NULL, text, 0, length).cord;
}

CORD cord_copy_of(const char *bytes, size_t length) {
    return length ? cord_of_text(memcpy(cord_new_text(length), bytes, length), length) : CORD_EMPTY;
}

CORD CORD_from_char_star(const char *text) {
    return cord_copy_of(text, strlen(text));
}

CORD CORD_from_fn(CORD_fn fn, void *data, size_t length) {
    return new_leaf(fn, data, 0, length).cord;
}

static char repeat(size_t index, void *character) {
    (void)index;
    return (char)(uintptr_t)character;
}

CORD CORD_chars(char character, size_t count) {
    return CORD_from_fn(repeat, (void *)(uintptr_t)(unsigned char)character, count);
}

size_t CORD_len(CORD cord) {
    return !cord ? 0 : CORD_IS_STRING(cord) ? strlen(cord) : node_of(cord)->length;
}

/* ---- Joining ---- */

static int height(struct piece piece) {
    const struct node *node = node_of(piece.cord);
    return node ? node->height : 0;
}

static struct piece pair(struct piece left, struct piece right) {
    int taller = height(left) > height(right) ? height(left) : height(right);
    return new_node((struct node){.height = (unsigned char)(taller + 1),
                                  .length = left.length + right.length,
                                  .left = left.cord,
                                  .right = right.cord,
                                  .left_length = left.length});
}

/* The same for heights that may differ by two, which takes one rotation or two. */
static struct piece balanced_pair(struct piece left, struct piece right) {
    if (height(left) > height(right) + 1) {
        const struct node *tall = (const struct node *)left.cord;
        struct piece outer = left_of(tall), inner = right_of(tall);
        if (height(outer) >= height(inner)) return pair(outer, pair(inner, right));
        const struct node *middle = (const struct node *)inner.cord;
        return pair(pair(outer, left_of(middle)), pair(right_of(middle), right));
    }
    if (height(right) > height(left) + 1) {
        const struct node *tall = (const struct node *)right.cord;
        struct piece inner = left_of(tall), outer = right_of(tall);
        if (height(outer) >= height(inner)) return pair(pair(left, inner), outer);
        const struct node *middle = (const struct node *)inner.cord;
        return pair(pair(left, left_of(middle)), pair(right_of(middle), outer));
    }
    return pair(left, right);
}

static bool is_short(struct piece piece) {
    return piece.length < SHORT && CORD_IS_STRING(piece.cord);
}

/* Goes down the taller side until the heights match. A short string goes all the way, to merge with
 * its neighbour. */
static struct piece join(struct piece left, struct piece right) {
    if (!left.length || !right.length) return left.length ? left : right;
    if (right.length > SIZE_MAX - left.length) CORD__call_oom_fn();
    size_t length = left.length + right.length;
    if (length <= SHORT && is_short(left) && is_short(right)) {
        char *text = memcpy(cord_new_text(length), left.cord, left.length);
        memcpy(text + left.length, right.cord, right.length);
        return (struct piece){text, length};
    }
    if (height(left) > height(right) + !is_short(right)) {
        const struct node *tall = (const struct node *)left.cord;
        return balanced_pair(left_of(tall), join(right_of(tall), right));
    }
    if (height(right) > height(left) + !is_short(left)) {
        const struct node *tall = (const struct node *)right.cord;
        return balanced_pair(join(left, left_of(tall)), right_of(tall));
    }
    return pair(left, right);
}

CORD CORD_cat(CORD first, CORD second) {
    return join(piece_of(first), piece_of(second)).cord;
}

CORD CORD_cat_char_star(CORD first, const char *text, size_t length) {
    return join(piece_of(first), (struct piece){cord_of_text(text, length), length}).cord;
}

CORD CORD_cat_char(CORD first, char character) {
    return CORD_cat(first, cord_copy_of(&character, 1));
}

CORD CORD_catn(int count, ...) {
    struct piece all = {0};
    va_list cords;
    va_start(cords, count);
    for (int i = 0; i < count; i++) all = join(all, piece_of(va_arg(cords, CORD)));
    va_end(cords);
    return all.cord;
}

CORD CORD_balance(CORD cord) {
    return cord;
}

void CORD_ec_flush_buf(CORD_ec text) {
    size_t length = (size_t)(text->ec_bufptr - text->ec_buf);
    text->ec_cord = CORD_cat(text->ec_cord, cord_copy_of(text->ec_buf, length));
    text->ec_bufptr = text->ec_buf;
}

void CORD_ec_append_cord(CORD_ec text, CORD cord) {
    CORD_ec_flush_buf(text);
    text->ec_cord = CORD_cat(text->ec_cord, cord);
}

/* ---- Cutting ---- */

static struct piece cut_leaf(CORD leaf, size_t start, size_t length) {
    const struct node *node = node_of(leaf);
    const char *bytes = leaf_bytes(leaf);
    if (bytes && length <= SHORT)
        return (struct piece){cord_copy_of(bytes + start, length), length};
    return node ? new_leaf(node->fn, node->data, node->offset + start, length)
                : new_leaf(NULL, leaf, start, length);
}

/* The part from `start` up to `end`, which lie in the piece. */
static struct piece cut(struct piece whole, size_t start, size_t end) {
    if (start == 0 && end == whole.length) return whole;
    if (!height(whole)) return cut_leaf(whole.cord, start, end - start);
    const struct node *node = (const struct node *)whole.cord;
    size_t middle = node->left_length;
    if (end <= middle) return cut(left_of(node), start, end);
    if (start >= middle) return cut(right_of(node), start - middle, end - middle);
    return join(cut(left_of(node), start, middle), cut(right_of(node), 0, end - middle));
}

CORD CORD_substr(CORD cord, size_t start, size_t most) {
    struct piece whole = piece_of(cord);
    if (start >= whole.length || !most) return CORD_EMPTY;
    return cut(whole, start, most < whole.length - start ? start + most : whole.length).cord;
}

struct piece cord_find_leaf(struct piece whole, size_t *index) {
    while (height(whole)) {
        const struct node *node = (const struct node *)whole.cord;
        bool is_left = *index < node->left_length;
        if (!is_left) *index -= node->left_length;
        whole = is_left ? left_of(node) : right_of(node);
    }
    return whole;
}
