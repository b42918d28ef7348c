/* Making a large cell and filling it from another, a piece at a time, after src/runtime/bulk.c.
 *
 * Each of two pieces holds a reference to one cell. Any stop may move that, and rewrites it in each
 * cell that exists. A stop must never read what is left in the new cell's pages, take its block
 * back, or forget what is attached to it. At the end the copy has to equal the original.
 *
 * check: STOPS=3
 * fails: STOPS=3 ZEROED_IN_VIEW
 * fails: STOPS=3 BLOCK_NOT_KEPT
 * fails: STOPS=3 HIDDEN_THOUGH_ATTACHED
 * fails: STOPS=3 NO_STAMP
 * fails: STOPS=3 STOP_IN_THE_LAST_COPY
 */

#define JUNK 255
#define EACH for (i : 0 .. 1)

byte place = 1, original[2] = 1, copy[2] = JUNK; /* a reference is where its cell is */
byte held;                                       /* in a register that no stop sees */
byte moves;                                      /* the stamp */
bool exists, owned, has_block, attached, heap_locked, busy;

inline hide() {
#ifndef BLOCK_NOT_KEPT
    owned = true;
#endif
    exists = false
}

inline lock() {
    atomic { !heap_locked -> heap_locked = true }
}

inline reveal() {
    lock();
    owned = false;
    exists = true
}

inline copy_pieces() {
    EACH {
        held = original[i];
        copy[i] = held
    }
}

active proctype thread() {
    byte i, stamp;
    bool hides, was_attached;

    lock(); /* allocate_with_lock() */
    exists = true;
    has_block = true;
#ifndef ZEROED_IN_VIEW
    hide();
#endif
    heap_locked = false;
    EACH { /* bulk_zero() */
        busy = true;
        copy[i] = 0;
        busy = false
    }
    reveal();
    heap_locked = false;
    if
    :: attached = true; was_attached = true /* as by the sampling of sites */
    :: skip
    fi;

    lock(); /* bulk_fill() */
    stamp = moves;
#ifdef HIDDEN_THOUGH_ATTACHED
    hides = true;
#else
    if
    :: hides = !attached
    :: hides = false /* it has grown old */
    fi;
#endif
    if
    :: hides ->
       hide();
       heap_locked = false;
       copy_pieces();
       reveal()
    :: else
    fi;
#ifndef NO_STAMP
    hides = hides && stamp == moves;
#endif
#ifndef STOP_IN_THE_LAST_COPY
    busy = true;
#endif
    heap_locked = false;
    if
    :: !hides -> copy_pieces()
    :: else
    fi;
    assert(has_block && attached == was_attached && copy[0] == place && copy[1] == place);
    busy = false
}

/* A signal stops the thread at any step, unless it is busy. */
active proctype stopper() {
    byte i, stops;
    bool is_moving;
    do
    :: atomic {
           stops < STOPS && !heap_locked && !busy ->
           stops++;
           if
           :: is_moving = true; place++; moves++
           :: is_moving = false
           fi;
           EACH {
               assert(!exists || copy[i] != JUNK);
               original[i] = place;
               if
               :: exists && is_moving && copy[i] == place - 1 -> copy[i] = place
               :: else
               fi
           }
           has_block = has_block && (exists || owned);
           attached = attached && exists
       }
    :: break
    od
}
