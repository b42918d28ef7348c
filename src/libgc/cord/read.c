/* Reading cords: positions, iteration, comparing and searching. */
#include "tree.h"

#include <stdint.h>

char CORD_fetch(CORD cord, size_t index) {
    CORD leaf = cord_find_leaf((struct piece){cord, SIZE_MAX}, &index).cord;
    return leaf_char(leaf, index);
}

/* ---- Positions ----
 * The first entry of `path` has the cord and its length, and the second the leaf and its start. */

enum { WHOLE, LEAF };

static void seek(CORD_pos position, size_t index) {
    struct piece whole = {position->path[WHOLE].pe_cord, position->path[WHOLE].pe_start_pos};
    position->cur_pos = index;
    position->cur_end = 0;
    position->path_len = index < whole.length ? LEAF : CORD_POS_INVALID;
    if (index >= whole.length) return;
    size_t within = index;
    struct piece leaf = cord_find_leaf(whole, &within);
    position->path[LEAF] = (struct CORD_pe){leaf.cord, index - within};
    position->cur_start = index - within;
    position->cur_leaf = leaf_bytes(leaf.cord);
    if (position->cur_leaf) position->cur_end = position->cur_start + leaf.length;
}

void CORD_set_pos(CORD_pos position, CORD cord, size_t index) {
    position->path[WHOLE] = (struct CORD_pe){cord, CORD_len(cord)};
    seek(position, index);
}

char CORD__pos_fetch(CORD_pos position) {
    struct CORD_pe leaf = position->path[LEAF];
    return leaf_char(leaf.pe_cord, position->cur_pos - leaf.pe_start_pos);
}

void CORD__next(CORD_pos position) {
    seek(position, position->cur_pos + 1);
}

/* From index 0 this wraps round to an index that no cord has. */
void CORD__prev(CORD_pos position) {
    seek(position, position->cur_pos - 1);
}

/* The macros, as functions. */
#define UNEXPANDED(name) (name)

CORD UNEXPANDED(CORD_pos_to_cord)(CORD_pos position) {
    return CORD_pos_to_cord(position);
}

size_t UNEXPANDED(CORD_pos_to_index)(CORD_pos position) {
    return CORD_pos_to_index(position);
}

int UNEXPANDED(CORD_pos_valid)(CORD_pos position) {
    return CORD_pos_valid(position);
}

char UNEXPANDED(CORD_pos_fetch)(CORD_pos position) {
    return CORD_pos_fetch(position);
}

void UNEXPANDED(CORD_next)(CORD_pos position) {
    CORD_next(position);
}

void UNEXPANDED(CORD_prev)(CORD_pos position) {
    CORD_prev(position);
}

/* ---- Iteration ---- */

int CORD_iter5(CORD cord, size_t start, CORD_iter_fn each, CORD_batched_iter_fn batch, void *data) {
    struct piece whole = piece_of(cord);
    while (start < whole.length) {
        size_t within = start;
        struct piece leaf = cord_find_leaf(whole, &within);
        start += leaf.length - within;
        if (batch && CORD_IS_STRING(leaf.cord)) {
            if (batch(leaf.cord + within, data)) return 1;
            continue;
        }
        for (; within < leaf.length; within++)
            if (each(leaf_char(leaf.cord, within), data)) return 1;
    }
    return 0;
}

int CORD_iter(CORD cord, CORD_iter_fn each, void *data) {
    return CORD_iter5(cord, 0, each, CORD_NO_FN, data);
}

int CORD_riter4(CORD cord, size_t start, CORD_iter_fn each, void *data) {
    CORD_pos position;
    for (CORD_set_pos(position, cord, start); CORD_pos_valid(position); CORD_prev(position))
        if (each(CORD_pos_fetch(position), data)) return 1;
    return 0;
}

int CORD_riter(CORD cord, CORD_iter_fn each, void *data) {
    return CORD_riter4(cord, CORD_len(cord) - 1, each, data);
}

char *CORD_to_char_star(CORD cord) {
    struct piece whole = piece_of(cord);
    char *text = cord_new_text(whole.length);
    for (size_t done = 0; done < whole.length;) {
        size_t within = done;
        struct piece leaf = cord_find_leaf(whole, &within);
        const char *bytes = leaf_bytes(leaf.cord);
        if (bytes) memcpy(text + done, bytes, leaf.length);
        for (size_t i = 0; !bytes && i < leaf.length; i++) text[done + i] = leaf_char(leaf.cord, i);
        done += leaf.length;
    }
    return text;
}

const char *CORD_to_const_char_star(CORD cord) {
    return !cord ? "" : CORD_IS_STRING(cord) ? cord : CORD_to_char_star(cord);
}

/* ---- Comparing and searching ---- */

/* Moves both positions. */
static int compare(CORD_pos first, CORD_pos second, size_t most) {
    for (; most; most--, CORD_next(first), CORD_next(second)) {
        if (!CORD_pos_valid(first) || !CORD_pos_valid(second))
            return CORD_pos_valid(first) - CORD_pos_valid(second);
        int difference =
            (unsigned char)CORD_pos_fetch(first) - (unsigned char)CORD_pos_fetch(second);
        if (difference) return difference;
    }
    return 0;
}

int CORD_ncmp(CORD first, size_t first_start, CORD second, size_t second_start, size_t most) {
    CORD_pos in_first, in_second;
    CORD_set_pos(in_first, first, first_start);
    CORD_set_pos(in_second, second, second_start);
    return compare(in_first, in_second, most);
}

int CORD_cmp(CORD first, CORD second) {
    return first == second ? 0 : CORD_ncmp(first, 0, second, 0, SIZE_MAX);
}

static size_t find_char(CORD_pos position, char character) {
    for (; CORD_pos_valid(position); CORD_next(position))
        if (CORD_pos_fetch(position) == character) return CORD_pos_to_index(position);
    return CORD_NOT_FOUND;
}

size_t CORD_chr(CORD cord, size_t start, int character) {
    CORD_pos position;
    CORD_set_pos(position, cord, start);
    return find_char(position, (char)character);
}

size_t CORD_rchr(CORD cord, size_t start, int character) {
    CORD_pos position;
    for (CORD_set_pos(position, cord, start); CORD_pos_valid(position); CORD_prev(position))
        if (CORD_pos_fetch(position) == (char)character) return CORD_pos_to_index(position);
    return CORD_NOT_FOUND;
}

size_t CORD_str(CORD cord, size_t start, CORD wanted) {
    size_t length = CORD_len(wanted);
    if (!length) return start;
    CORD_pos candidate, in_cord, in_wanted;
    CORD_set_pos(candidate, cord, start);
    CORD_set_pos(in_cord, cord, start);
    CORD_set_pos(in_wanted, wanted, 0);
    char initial = CORD_fetch(wanted, 0);
    for (; (start = find_char(candidate, initial)) != CORD_NOT_FOUND; CORD_next(candidate)) {
        seek(in_cord, start);
        seek(in_wanted, 0);
        if (compare(in_cord, in_wanted, length) == 0) break;
    }
    return start;
}
