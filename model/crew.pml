/* How parallel marking ends, after src/trace/crew.c. Work is a count of items, and scanning one may
 * find two more. When the lead goes on, no work may be left anywhere, and no marker may hang.
 *
 * check: HELPERS=2
 * fails: HELPERS=2 NO_LOOK_AT_POOL
 * fails: HELPERS=2 WORKING_COUNTED_LATE
 */

byte stack[HELPERS + 1], undiscovered;
byte pool, working, hungry, rounds;
bool locked, dismissed;

#ifdef NO_LOOK_AT_POOL
#define UNFINISHED working
#else
#define UNFINISHED (pool || working)
#endif

inline acquire() {
    atomic { !locked -> locked = true }
}

inline drain() {
    do
    :: d_step { stack[_pid] -> stack[_pid]-- }
    :: d_step { stack[_pid] && undiscovered -> stack[_pid]++; undiscovered-- }
    :: hungry && !pool && stack[_pid] > 1 -> /* share() */
       acquire();
       d_step {
           if
           :: !pool -> pool = stack[_pid] / 2; stack[_pid] = stack[_pid] - pool
           :: else
           fi
       };
       locked = false
    :: !stack[_pid] -> break
    od
}

inline work_until_done() {
    do
    :: UNFINISHED && !pool ->
       hungry++;
       locked = false;
       pool || !working; /* await_offer() */
       acquire();
       hungry--
    :: UNFINISHED && pool ->
       d_step { stack[_pid] = (pool + hungry) / (hungry + 1); pool = pool - stack[_pid] };
#ifdef WORKING_COUNTED_LATE
       locked = false;
       working++;
#else
       working++;
       locked = false;
#endif
       drain();
       acquire();
       working--
    :: else -> break
    od
}

/* Two traces, so that a helper may wake for one and meet the next. */
active proctype lead() {
    do
    :: rounds < 2 ->
       d_step { stack[0] = 2; undiscovered = 2 };
       acquire();
       d_step { working = 1; rounds++ };
       locked = false;
       drain();
       acquire();
       working--;
       work_until_done();
       locked = false;
       assert(!pool && !stack[1] && !stack[HELPERS])
    :: else -> break
    od;
    acquire();
    d_step { dismissed = true; rounds++ };
    locked = false
}

active [HELPERS] proctype helper() {
    byte seen;
    do
    :: acquire();
       work_until_done();
       if
       :: dismissed -> locked = false; break
       :: else -> seen = rounds; locked = false
       fi;
       atomic { rounds != seen -> seen = 0 }
    od
}
