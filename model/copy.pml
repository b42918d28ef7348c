/* Three markers race to evacuate one cell, after src/trace/evacuate.c. Any of them may find no room
 * for a copy, and the cell's data may look like a forwarding word. They must agree on where the cell
 * is, one of them must scan it, and its bits must say what became of it.
 *
 * check: MARKERS=3
 * fails: MARKERS=3 LOOK_ALIKE_IS_CLAIMED
 * fails: MARKERS=3 NO_SECOND_LOOK_AT_MOVED
 * fails: MARKERS=3 NO_SECOND_LOOK_AT_WHITE
 * fails: MARKERS=3 MOVED_CLEARED_FIRST
 * fails: MARKERS=3 NO_WAIT
 */

mtype = { DATA, LOOK_ALIKE, FORWARD };

mtype word;
bool white = true, moved, copied;
byte scans, stayed, followed, finished;

inline mark_in_place() {
    d_step { if :: white -> white = false; scans++ :: else fi }
}

inline copy_claimed() {
    if
#ifdef NO_SECOND_LOOK_AT_WHITE
    :: true ->
#else
    :: white ->
#endif
       assert(!copied); copied = true; word = FORWARD; scans++
    :: true -> /* no room, or it is no longer white */
#ifdef MOVED_CLEARED_FIRST
       moved = false; mark_in_place()
#else
       mark_in_place(); moved = false
#endif
    fi
}

inline rewrite_slot() {
    do
    :: seen = word;
       if
       :: !white -> stayed++; break
#ifdef NO_WAIT
       :: else -> assert(seen == FORWARD); followed++; break
#else
       :: white && seen != DATA -> assert(seen == FORWARD); followed++; break
       :: white && seen == DATA -> !white || word != DATA
#endif
       fi
    od
}

proctype marker() {
    mtype seen;
    if
    :: !white -> stayed++; goto done
    :: else
    fi;
    if
    :: moved -> goto follow
    :: else
    fi;
#ifndef LOOK_ALIKE_IS_CLAIMED
    seen = word;
    if
#ifdef NO_SECOND_LOOK_AT_MOVED
    :: seen != DATA -> mark_in_place(); stayed++; goto done
#else
    :: seen != DATA && !moved -> mark_in_place(); stayed++; goto done
#endif
    :: else
    fi;
#endif
    if
    :: d_step { !moved -> moved = true }; copy_claimed()
    :: moved
    fi;
follow:
    rewrite_slot();
done:
    finished++
}

init {
    byte started;
    if
    :: word = DATA
    :: word = LOOK_ALIKE
    fi;
    atomic { do :: started < MARKERS -> run marker(); started++ :: else -> break od };
    finished == MARKERS;
    assert(scans == 1 && white == copied && moved == copied);
    assert((copied -> followed : stayed) == MARKERS)
}
