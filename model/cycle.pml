/* The write barrier, LOAM_INIT, minor collections, the concurrent marker and the end of marking,
 * after include/loam/inline.h and src/collect/{phases,pins,incoming,cycle}.c.
 *
 * A thread with two registers and a root runs any program, for ever, on cells with one field. A
 * stop may come between any two of its steps. No cell that it can reach may be freed.
 *
 * check: CELLS=2
 * check: CELLS=3
 * fails: CELLS=2 VALUE_DIES_AT_STORE
 * fails: CELLS=2 NOT_UNLOGGED_AGAIN
 * fails: CELLS=2 NO_INITIALISING
 * fails: CELLS=2 INITIALISING_ONLY_IN_REGISTERS
 * fails: CELLS=2 ROOTS_GREY_ONLY_AT_FIRST
 * fails: CELLS=2 LOG_DOES_NOT_GREY
 * fails: CELLS=3 SURVIVORS_DO_NOT_GREY
 * fails: CELLS=3 NO_LAST_DRAIN
 * fails: CELLS=3 YOUNG_NOT_PASSED_ON
 * fails: CELLS=2 LOG_NOT_PASSED_ON
 * fails: CELLS=2 LOG_NOT_HANDED_OVER
 */

/* Cell 0 is NULL. A set of cells is a byte, with a bit each. */
#define BIT(cell) (1 << (cell))
#define IN(set, cell) ((set) & BIT(cell))
#define EACH for (i : 1 .. CELLS)

/* The cell made last always has this name, which spares the search most of the symmetry. */
#define LATEST 1
#define RENAME(cell) cell = (cell == LATEST -> round : cell)
#define RENAME_IN(set) set = (IN(set, LATEST) -> set & ~BIT(LATEST) | BIT(round) : set)

/* Of the states in cycle.h, CYCLE_MARKING stands for all from CYCLE_ROOTS to CYCLE_REMARK, which is
 * when nothing is grey. With no weak references, sweeping follows at once. */
mtype = { CYCLE_IDLE, CYCLE_MARKING, CYCLE_SWEEPING };

byte field[CELLS + 1];
byte allocated, old, cycle_white, grey, unlogged, log;
byte initialising; /* the cell, if any */
mtype state = CYCLE_IDLE;

byte root, object, value;

byte i, round, white, found; /* zero between steps */

inline reset() {
    i = 0; round = 0; white = 0; found = 0
}

inline shade(cell) {
    if
    :: state == CYCLE_MARKING && IN(cycle_white, cell) ->
       cycle_white = cycle_white & ~BIT(cell);
       grey = grey | BIT(cell)
    :: else
    fi
}

/* What a minor collection's marker does with a reference. */
inline visit(cell, greying) {
    if
    :: IN(white, cell) -> white = white & ~BIT(cell); found = found | BIT(cell)
    :: !IN(white, cell) && greying -> shade(cell)
    :: else
    fi
}

inline free(dead) {
    found = BIT(root) | BIT(object) | BIT(value);
    for (round : 1 .. CELLS) {
        EACH { found = found | (IN(found, i) -> BIT(field[i]) : 0) }
    }
    assert(!(found & dead));
    EACH { field[i] = (IN(dead, i) -> 0 : field[i]) }
    allocated = allocated & ~dead;
    initialising = (IN(dead, initialising) -> 0 : initialising)
}

#ifdef ROOTS_GREY_ONLY_AT_FIRST
#define ROOTS_GREY false
#else
#define ROOTS_GREY true
#endif
#ifdef LOG_DOES_NOT_GREY
#define LOG_GREYS false
#else
#define LOG_GREYS !IN(cycle_white, i)
#endif
#ifdef SURVIVORS_DO_NOT_GREY
#define SURVIVORS_GREY false
#else
#define SURVIVORS_GREY true
#endif
#if defined(NO_INITIALISING)
#define FOUND false
#elif defined(INITIALISING_ONLY_IN_REGISTERS)
#define FOUND (LATEST == object || LATEST == value)
#else
#define FOUND true
#endif
#ifdef YOUNG_NOT_PASSED_ON
#define UNSEEN_YOUNG 0
#else
#define UNSEEN_YOUNG (allocated & ~old)
#endif
#ifdef LOG_NOT_PASSED_ON
#define UNSEEN_OLD 0
#else
#define UNSEEN_OLD (old & ~cycle_white & (log | BIT(initialising)))
#endif

#ifdef LOG_NOT_HANDED_OVER
#define HANDING_PASSES_LOG false
#else
#define HANDING_PASSES_LOG true
#endif

inline promote_all_but(dead) {
    initialising = (FOUND && (IN(allocated & ~old, LATEST) || initialising == LATEST) -> LATEST : 0);
    free(dead);
#ifdef NOT_UNLOGGED_AGAIN
    unlogged = unlogged | allocated & ~old;
#else
    unlogged = allocated;
#endif
    log = 0;
    old = allocated;
    cycle_white = (state == CYCLE_IDLE -> old : cycle_white) /* in a cycle, what is promoted is black */
}

/* One that runs out of time as soon as it has seen the roots. */
inline minor_that_gives_up(roots_grey) {
    visit(root, roots_grey);
    visit(object, roots_grey);
    visit(value, roots_grey);
    grey = grey | (state == CYCLE_MARKING -> UNSEEN_YOUNG | UNSEEN_OLD : 0);
    promote_all_but(0)
}

/* hand_over_young(). When it begins the cycle, no cell has been scanned. */
inline hand_over(passes_log_on) {
    cycle_white = cycle_white | allocated & ~old;
    shade(root);
    shade(object);
    shade(value);
    grey = grey | (passes_log_on -> UNSEEN_OLD : 0);
    promote_all_but(0)
}

inline minor(roots_grey) {
    white = allocated & ~old;
    found = 0;
    visit(root, roots_grey);
    visit(object, roots_grey);
    visit(value, roots_grey);
    EACH {
        if
        :: IN(old, i) && (IN(log, i) || i == initialising) -> visit(field[i], LOG_GREYS)
        :: else
        fi
    }
    for (round : 1 .. CELLS) {
        EACH {
            if
            :: IN(found, i) -> visit(field[i], SURVIVORS_GREY)
            :: else
            fi
        }
    }
    promote_all_but(white)
}

inline scan(cell) {
    grey = grey & ~BIT(cell);
    shade(field[cell])
}

inline end_marking() {
#ifndef NO_LAST_DRAIN
    for (round : 1 .. CELLS) {
        EACH {
            if
            :: IN(grey, i) -> scan(i)
            :: else
            fi
        }
    }
#endif
    state = CYCLE_SWEEPING
}

/* A stop has the world and the cycle's lock, so it is one step. */
active proctype collector() {
    do
    :: d_step { minor(ROOTS_GREY); reset() } /* also one whose budget for marking runs out */
    :: d_step { state == CYCLE_IDLE -> state = CYCLE_MARKING; minor(true); reset() }
    :: d_step { minor_that_gives_up(ROOTS_GREY); reset() }
    :: d_step {
           state == CYCLE_IDLE -> state = CYCLE_MARKING; minor_that_gives_up(true); reset()
       }
    :: d_step { state == CYCLE_IDLE -> state = CYCLE_MARKING; hand_over(false); reset() }
    :: d_step { state == CYCLE_MARKING -> hand_over(HANDING_PASSES_LOG); reset() }
    :: d_step { state == CYCLE_MARKING && !grey -> minor(ROOTS_GREY); end_marking(); reset() }
    :: d_step {
           state == CYCLE_SWEEPING;
           free(cycle_white);
           old = old & ~cycle_white;
           unlogged = unlogged & old;
           log = log & old;
           cycle_white = old;
           state = CYCLE_IDLE;
           reset()
       }
    od
}

/* It shares only the field with the thread, and reads that once. */
active proctype marker() {
    do
    :: d_step { IN(grey, 1) -> scan(1) }
    :: d_step { IN(grey, 2) -> scan(2) }
    :: d_step { IN(grey, CELLS) -> scan(CELLS) }
    od
}

/* One step, since the slow path defers the signal and then tests again. */
inline barrier() {
    d_step { log = log | unlogged & BIT(object); unlogged = unlogged & ~BIT(object) }
}

inline allocate() {
    round = 1;
    do
    :: IN(allocated, round) -> round++
    :: else -> break
    od;
    field[round] = field[LATEST];
    field[LATEST] = 0;
    EACH { RENAME(field[i]) }
    RENAME(root); RENAME(object); RENAME(initialising);
    RENAME_IN(allocated); RENAME_IN(old); RENAME_IN(cycle_white);
    RENAME_IN(grey); RENAME_IN(unlogged); RENAME_IN(log);
    allocated = allocated | BIT(LATEST);
    value = LATEST
}

active proctype thread() {
    do
    :: value = 0
    :: value = root
    :: value = object
    :: object = value
    :: object = root
    :: root = object
    :: root = value
    :: d_step { object -> value = field[object] }
    :: d_step { allocated != BIT(CELLS + 1) - 2 -> allocate(); reset() }
    :: d_step { object == LATEST -> field[object] = value } /* LOAM_INIT */
#ifdef VALUE_DIES_AT_STORE
    :: d_step { object -> field[object] = value; value = 0 }; barrier()
#else
    :: d_step { object -> field[object] = value }; barrier()
#endif
    od
}
