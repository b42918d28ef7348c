/* Watched pages of roots, after src/mutator/watches.c.
 *
 * A thread moves one reference between two pages and a register, or replaces it with one to a new
 * cell. It may also make the pages unreadable between stops. A minor collection scans the pages that
 * were written, and a cycle reads both beside the program. The cell must never be freed. A page may
 * also be written in a stop, by a callback or by a thread that is not stopped.
 *
 * check: PAGES=2
 * fails: PAGES=2 CYCLE_READS_NOTHING
 * fails: PAGES=2 STOPS_DO_NOT_GREY
 * fails: PAGES=2 FAILED_READ_IGNORED
 */

mtype = { YOUNG, WHITE, BLACK, IDLE, ROOTS, REMARK };

mtype cell = YOUNG, cycle = IDLE;
bool holds[PAGES], written[PAGES], in_register = true;
bool armed, unreadable, stopped;
byte cursor;

inline store(page, value) {
    d_step { holds[page] = value; written[page] = true }
}

/* The register is a root that every stop scans. A thread that is not stopped has it pinned. */
active proctype thread() {
    byte page;
end:
    do
    :: page = (page + 1) % PAGES
    :: atomic { !unreadable && in_register -> store(page, true) }
    :: atomic { !stopped && !unreadable && holds[page] -> in_register = true }
    :: atomic { !stopped && !unreadable && holds[page] -> in_register = false }
    :: atomic { !stopped && !unreadable && in_register -> store(page, false) }
    :: atomic { !stopped && in_register && !holds[0] && !holds[1] -> cell = YOUNG }
    :: atomic { !stopped -> unreadable = !unreadable }
    od
}

/* Stops and the cycle's steps exclude each other, by the heap lock. */
active proctype collector() {
    byte i;
    bool reached, scans;
end:
    do
    :: atomic { !unreadable -> stopped = true; reached = in_register };
       if
       :: cycle == IDLE -> cycle = ROOTS; cursor = 0
       :: skip
       fi;
       for (i : 0 .. PAGES - 1) {
           d_step { scans = written[i] || !armed; written[i] = false };
           reached = reached || (scans && holds[i])
       }
       atomic {
           armed = true;
           assert(cell != YOUNG || reached);
           if
           :: cell == YOUNG -> cell = (cycle == IDLE -> WHITE : BLACK)
#ifndef STOPS_DO_NOT_GREY
           :: cell == WHITE && cycle != IDLE && reached -> cell = BLACK
#endif
           :: else
           fi;
           if
           :: cycle == REMARK -> assert(cell == BLACK); cell = WHITE; cycle = IDLE
           :: else
           fi;
           stopped = false
       }
    :: atomic {
           cycle == ROOTS ->
           if
#ifndef FAILED_READ_IGNORED
           :: unreadable -> armed = false
#endif
#ifndef CYCLE_READS_NOTHING
           :: !unreadable && holds[cursor] && cell == WHITE -> cell = BLACK
#endif
           :: else
           fi;
           cursor++;
           cycle = (cursor == PAGES -> REMARK : ROOTS)
       }
    od
}
