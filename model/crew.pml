/* How a round of the crew ends, after src/trace/crew.c. Work is a count of items, and scanning one
 * may find two more. When the lead goes on, no work may be left anywhere, and no marker may hang.
 * The helpers may be dismissed after any trace, and are then started again for the next.
 *
 * check: HELPERS=2
 * fails: HELPERS=2 SHELF_LEFT_FULL
 * fails: HELPERS=2 JOINS_AFTER_STEALING
 * fails: HELPERS=2 JOINS_A_ROUND_THAT_IS_OVER
 * fails: HELPERS=2 DISMISSAL_IS_NO_ROUND
 * fails: HELPERS=2 ROUND_READ_LATE
 * fails: HELPERS=2 DISMISSAL_ENDS_BEFORE_JOIN
 */

byte stack[HELPERS + 1], shelf[HELPERS + 1], undiscovered;
byte working, rounds;
bool dismissed;
bool briefing;             /* the lead is writing what a working marker reads */
bool running[HELPERS + 1]; /* the helper's thread */

#define ONE ((_pid + 1) % (HELPERS + 1))
#define OTHER ((_pid + 2) % (HELPERS + 1))

/* A shelf's lock makes each use of it one step. */
inline steal() {
    if
    :: d_step { shelf[ONE] -> shelf[ONE]--; stack[_pid]++ }
    :: d_step { shelf[OTHER] -> shelf[OTHER]--; stack[_pid]++ }
    :: else
    fi
}

inline drain() {
    assert(!briefing);
    do
    :: d_step { stack[_pid] -> stack[_pid]-- }
    :: d_step { stack[_pid] && undiscovered -> stack[_pid]++; undiscovered-- }
    :: d_step { !shelf[_pid] && stack[_pid] > 1 -> shelf[_pid]++; stack[_pid]-- }
#ifdef SHELF_LEFT_FULL
    :: !stack[_pid] -> break
#else
    :: d_step { !stack[_pid] && shelf[_pid] -> stack[_pid] = shelf[_pid]; shelf[_pid] = 0 }
    :: !stack[_pid] && !shelf[_pid] -> break
#endif
    od;
    working--
}

inline take_part() {
    do
    :: !working -> break
    :: working && (shelf[ONE] || shelf[OTHER]) ->
#if defined JOINS_AFTER_STEALING
       steal(); working++; drain()
#elif defined JOINS_A_ROUND_THAT_IS_OVER
       working++; steal(); drain()
#else
       if
       :: d_step { working -> working++ }; steal(); drain()
       :: !working
       fi
#endif
    od
}

inline crew_dismiss() {
    dismissed = true;
#ifndef DISMISSAL_IS_NO_ROUND
    rounds++;
#endif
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
       d_step { running[1] = true; running[HELPERS] = true };
       d_step { briefing = true; traces++; stack[0] = 2; undiscovered = 2 };
       d_step { briefing = false; working = 1 };
       rounds++;
       drain();
       take_part();
       assert(!shelf[0] && !shelf[1] && !shelf[HELPERS] && !stack[1] && !stack[HELPERS]);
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
    :: seen = rounds;
       if
       :: dismissed -> break
       :: else
       fi;
       take_part();
#ifdef ROUND_READ_LATE
       seen = rounds;
#endif
       atomic { rounds != seen -> seen = 0 }
    od;
    atomic { running[_pid] = false; seen = 0 };
    goto end
}
