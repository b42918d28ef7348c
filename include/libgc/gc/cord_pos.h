/* Part of cord.h: a *position* is a cord and an index, and steps from one character to the next
 * much faster than CORD_fetch() finds it. The macros evaluate a position more than once. */
#if defined(CORD_H) && !defined(CORD_POSITION_H)
#define CORD_POSITION_H

GC_BEGIN_C_

/* Programs compile this layout in, but must use it only through the macros. */
#define CORD_MAX_DEPTH 48
#define CORD_FUNCTION_BUF_SZ 8
#define CORD_POS_INVALID 0x55555555

struct CORD_pe {
    CORD pe_cord;
    size_t pe_start_pos;
};

typedef struct CORD_Pos {
    size_t cur_pos;
    int path_len; /* CORD_POS_INVALID outside the cord */
    /* The characters from index cur_start up to cur_end are at cur_leaf, unless cur_end is 0. */
    const char *cur_leaf;
    size_t cur_start, cur_end;
    struct CORD_pe path[CORD_MAX_DEPTH + 1];
    char function_buf[CORD_FUNCTION_BUF_SZ];
} CORD_pos[1];

void CORD_set_pos(CORD_pos position, CORD cord, size_t index);
CORD CORD_pos_to_cord(CORD_pos position);
size_t CORD_pos_to_index(CORD_pos position);
int CORD_pos_valid(CORD_pos position);

/* These need a valid position. The forms with two underscores are the macros' slow paths. */
char CORD_pos_fetch(CORD_pos position);
void CORD_next(CORD_pos position);
void CORD_prev(CORD_pos position);
char CORD__pos_fetch(CORD_pos position);
void CORD__next(CORD_pos position);
void CORD__prev(CORD_pos position);

GC_END_C_

#define CORD_pos_to_cord(position) ((position)->path->pe_cord)
#define CORD_pos_to_index(position) ((position)->cur_pos)
#define CORD_pos_valid(position) (CORD_POS_INVALID != (position)->path_len)

/* How many characters lie together in memory from here on (none, if not positive), and where. */
#define CORD_pos_chars_left(position) ((long)((position)->cur_end - (position)->cur_pos))
#define CORD_pos_cur_char_addr(position)                                                           \
    (&(position)->cur_leaf[(position)->cur_pos - (position)->cur_start])

#define CORD_pos_fetch(position)                                                                   \
    ((position)->cur_end ? *CORD_pos_cur_char_addr(position) : CORD__pos_fetch(position))
#define CORD_next(position)                                                                        \
    (CORD_pos_chars_left(position) > 1 ? (void)++(position)->cur_pos : CORD__next(position))
#define CORD_prev(position)                                                                        \
    ((position)->cur_end && (position)->cur_start < (position)->cur_pos                            \
         ? (void)--(position)->cur_pos                                                             \
         : CORD__prev(position))

/* Skips at least one character, and at most CORD_pos_chars_left(). */
#define CORD_pos_advance(position, count) ((position)->cur_pos += (count)-1, CORD_next(position))

#define CORD_FOR(position, cord)                                                                   \
    for (CORD_set_pos(position, cord, 0); CORD_pos_valid(position); CORD_next(position))

#endif
