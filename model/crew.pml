/* How parallel marking ends, after src/trace/crew.c. Work is a count of items, and scanning one may
 * find two more. When the lead goes on, no work may be left anywhere, and no marker may hang.
 * The helpers may be dismissed after any trace, and are then started again for the next.
 *
 * check: HELPERS=2
 * fails: HELPERS=2 NO_LOOK_AT_POOL
 * fails: HELPERS=2 WORKING_COUNTED_LATE
 * fails: HELPERS=2 DISMISSAL_IS_NO_ROUND
 * fails: HELPERS=2 ROUND_READ_UNLOCKED
 * fails: HELPERS=2 DISMISSAL_ENDS_BEFORE_JOIN
 */

byte stack[HELPERS + 1], undiscovered;
byte pool, working, hungry, rounds;
bool locked, dismissed;
bool running[HELPERS + 1]; /* the helper's thread */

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

inline crew_start() {
    d_step { running[1] = true; running[HELPERS] = true }
}

inline crew_dismiss() {
    acquire();
    dismissed = true;
#ifndef DISMISSAL_IS_NO_ROUND
    rounds++;
#endif
    locked = false;
#ifdef DISMISSAL_ENDS_BEFORE_JOIN
    dismissed = false;
#endif
    !running[1] && !running[HELPERS];
    dismissed = false
}

/* Two traces, so that a helper may wake for one and meet the next. */
active proctype lead() {
    byte traces;
    do
    :: traces < 2 ->
       crew_start();
       d_step { traces++; stack[0] = 2; undiscovered = 2 };
       acquire();
       d_step { working = 1; rounds++ };
       locked = false;
       drain();
       acquire();
       working--;
       work_until_done();
       locked = false;
       assert(!pool && !stack[1] && !stack[HELPERS]);
       if
       :: crew_dismiss()
       :: traces < 2
       fi
    :: else -> break
    od
}

active [HELPERS] proctype helper() {
    byte seen;
end:
    running[_pid];
    do
    :: acquire();
       work_until_done();
       if
       :: dismissed -> locked = false; break
#ifdef ROUND_READ_UNLOCKED
       :: else -> locked = false; seen = rounds
#else
       :: else -> seen = rounds; locked = false
#endif
       fi;
       atomic { rounds != seen -> seen = 0 }
    od;
    running[_pid] = false;
    goto end
}
