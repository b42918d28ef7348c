/* Parking and stopping, after src/mutator/stop.c, whose names it keeps. The inlines that have no
 * namesake there are parts of park(), unpark() and world_restart().
 *
 * Each thread is attached to every heap, makes one call, and then spins without polling. Its signal
 * handler is a process that may take over between any two of its steps. No thread may run, or be
 * left inside a slow path, during a stop, and everything must come to an end.
 *
 * check: THREADS=2 HEAPS=1 STOPS=1
 * check: THREADS=2 HEAPS=1 STOPS=2 ONE_CALLER
 * check: THREADS=2 HEAPS=1 STOPS=2 ONE_CALLER GIVING_WAY
 * check: THREADS=1 HEAPS=2 STOPS=1
 * check: THREADS=2 HEAPS=2 STOPS=1 ONLY_LEAVING
 * fails: THREADS=1 HEAPS=1 STOPS=1 NO_DEFERRAL
 * fails: THREADS=1 HEAPS=1 STOPS=1 NO_YIELD_AFTER_DEFERRAL
 * fails: THREADS=1 HEAPS=1 STOPS=1 NO_HOLD
 * fails: THREADS=1 HEAPS=1 STOPS=1 NO_ARRIVAL
 * fails: THREADS=2 HEAPS=1 STOPS=1 ONE_CALLER NO_WAKE_CHAIN
 * fails: THREADS=1 HEAPS=1 STOPS=2 GIVING_WAY NO_LOOK_AT_HOLD
 * fails: THREADS=2 HEAPS=2 STOPS=1 ONLY_LEAVING NO_PARKING_ELSEWHERE
 */

#define HANDLE(thread, heap) ((thread) * HEAPS + (heap))
#define OWN(heap) HANDLE(me, heap)
#define LAST (HEAPS - 1)
#define ALL HEAPS
#define WANTED(heap) (!parker[OWN(heap)] && stop_wanted[OWN(heap)])

mtype = { RUNNING, PARKED, HELD, BY_CALL, BY_WAIT, BY_HANDLER };

mtype state[THREADS * HEAPS] = RUNNING;
mtype parker[THREADS * HEAPS];
bool stop_wanted[THREADS * HEAPS];

bool busy[THREADS], deferred[THREADS], in_slow_path[THREADS];
bool pending[THREADS], masked[THREADS], handling[THREADS];
byte asleep[THREADS]; /* on `restarts`: the heap plus one */

bool locked[HEAPS], stopped[HEAPS];
bool arrived[HEAPS]; /* `arrivals` has changed since the stopper read it */
byte restarts[HEAPS];

/* The code wakes two. Waking any one makes the shortest chain a long one. */
inline wake(heap) {
    atomic {
        if
        :: asleep[0] == heap + 1 -> asleep[0] = 0
        :: THREADS > 1 && asleep[THREADS - 1] == heap + 1 -> asleep[THREADS - 1] = 0
        :: else
        fi
    }
}

/* The second half of become_parked(). */
inline arrive(heap) {
#ifdef NO_ARRIVAL
    skip
#else
    arrived[heap] = arrived[heap] || stop_wanted[OWN(heap)]
#endif
}

inline await_restart(heap) {
    do
    :: seen = restarts[heap];
       if
       :: atomic { !stop_wanted[OWN(heap)] -> seen = 0; break }
       :: stop_wanted[OWN(heap)]
       fi;
       asleep[me] = (restarts[heap] == seen -> heap + 1 : 0);
       atomic {
           !asleep[me];
#ifndef NO_WAKE_CHAIN
           if
           :: restarts[heap] != seen -> wake(heap)
           :: else
           fi;
#endif
           seen = 0
       }
    od
}

inline park_one(by, only, heap) {
    if
    :: atomic {
           !parker[OWN(heap)] && (only == ALL || only == heap);
           parker[OWN(heap)] = by;
           state[OWN(heap)] = PARKED
       };
       arrive(heap)
    :: else
    fi
}

inline park(by, only) {
    park_one(by, only, 0);
#if HEAPS > 1
    park_one(by, only, 1)
#endif
}

/* Sets `waits_for` to the heap if its handle has to stay parked. */
inline try_to_run(by, heap) {
    if
    :: waits_for != ALL || parker[OWN(heap)] != by
    :: atomic {
           waits_for == ALL && parker[OWN(heap)] == by && stop_wanted[OWN(heap)] -> waits_for = heap
       }
    :: waits_for == ALL && parker[OWN(heap)] == by && !stop_wanted[OWN(heap)] ->
       d_step {
           if
           :: state[OWN(heap)] == PARKED -> state[OWN(heap)] = RUNNING; assert(!stopped[heap])
           :: else -> waits_for = heap
           fi
       }
    fi
}

inline forget(by) {
    atomic {
        parker[OWN(0)] = (parker[OWN(0)] == by -> 0 : parker[OWN(0)]);
        parker[OWN(LAST)] = (parker[OWN(LAST)] == by -> 0 : parker[OWN(LAST)])
    }
}

inline unpark(by) {
    do
    :: try_to_run(by, 0);
#if HEAPS > 1
       try_to_run(by, 1);
#endif
       if
       :: atomic { waits_for == ALL -> forget(by); break }
       :: waits_for == 0 || waits_for != ALL && parker[OWN(0)] != by
       :: atomic { waits_for == 1 && HEAPS > 1 && parker[OWN(0)] == by -> state[OWN(0)] = PARKED };
          arrive(0)
       fi;
       await_restart(waits_for);
       waits_for = ALL
    od
}

/* Each of these runs with the signal blocked, so `busy` makes no difference to it. */
inline yield_while_wanted(by) {
    do
    :: atomic { deferred[me] = false; wanted = WANTED(0) };
#if HEAPS > 1
       wanted = wanted || WANTED(1);
#endif
       if
       :: atomic { wanted -> wanted = false; masked[me] = true };
          park(by, ALL);
          unpark(by);
          masked[me] = false
       :: else -> break
       fi
    od
}

inline leave_blocking(heap) {
    do
    :: try_to_run(BY_CALL, heap);
       if
       :: atomic { waits_for == ALL -> forget(BY_CALL); break }
       :: atomic { waits_for != ALL -> waits_for = ALL }
       fi;
#if HEAPS > 1 && !defined(NO_PARKING_ELSEWHERE)
       masked[me] = true;
       park(BY_WAIT, ALL);
       await_restart(heap);
       unpark(BY_WAIT);
       masked[me] = false
#else
       await_restart(heap)
#endif
    od
}

/* The clause cannot use `me`, which Spin clears after its last use in the body. */
proctype thread(byte me) provided (!handling[_pid / 2]) {
    byte seen, waits_for = ALL;
    bool wanted;
#ifdef ONE_CALLER
    if
    :: me -> goto end
    :: else
    fi;
#endif
    if
    :: /* loam_blocking(), in a heap of its own if there are several */
#ifndef ONLY_LEAVING
       busy[me] = true;
       park(BY_CALL, me % HEAPS);
       busy[me] = false;
#if HEAPS > 1
       yield_while_wanted(BY_WAIT);
#endif
#endif
       busy[me] = true;
       leave_blocking(me % HEAPS);
#ifdef ONLY_LEAVING
       park(BY_CALL, ALL); /* and it detaches */
       goto gone
#else
       busy[me] = false;
       yield_while_wanted(BY_WAIT)
    :: /* thread_enter() and thread_leave() */
       busy[me] = true;
       in_slow_path[me] = true;
       in_slow_path[me] = false;
       busy[me] = false;
#ifndef NO_YIELD_AFTER_DEFERRAL
       if
       :: deferred[me] -> yield_while_wanted(BY_WAIT)
       :: else
       fi
#endif
    :: /* world_lock() */
       if
       :: atomic { !locked[0] -> locked[0] = true }
       :: else ->
          masked[me] = true;
          park(BY_WAIT, ALL);
          atomic { !locked[0] -> locked[0] = true };
          unpark(BY_WAIT);
          masked[me] = false
       fi;
       locked[0] = false
    :: /* loam_poll() */
       yield_while_wanted(BY_WAIT)
#endif
    fi;
end:
    stopped[0] || stopped[LAST] -> assert(false);
gone:
    skip
}

proctype handler(byte me) {
    byte seen, waits_for = ALL;
    bool wanted;
end:
    do
#ifndef NO_DEFERRAL
    :: d_step { pending[me] && !masked[me] && busy[me] -> pending[me] = false; deferred[me] = true }
    :: d_step { pending[me] && !masked[me] && !busy[me] -> pending[me] = false; handling[me] = true };
#else
    :: d_step { pending[me] && !masked[me] -> pending[me] = false; handling[me] = true };
#endif
       yield_while_wanted(BY_HANDLER);
       handling[me] = false
    od
}

#ifdef NO_HOLD
#define HOLDING PARKED
#else
#define HOLDING HELD
#endif

/* The grace period is the time until the signal is delivered. No signal is sent twice. */
inline hold_parked(t) {
    if
    :: d_step { state[HANDLE(t, heap)] != RUNNING -> state[HANDLE(t, heap)] = HOLDING }
    :: d_step {
           state[HANDLE(t, heap)] == RUNNING;
           all = false;
           pending[t] = pending[t] || !signalled[t];
           signalled[t] = true
       }
    fi
}

inline let_go(t) {
    state[HANDLE(t, heap)] = PARKED;
    stop_wanted[HANDLE(t, heap)] = false
}

inline call_off(t) {
#ifdef NO_LOOK_AT_HOLD
    let_go(t);
#else
    if
    :: state[HANDLE(t, heap)] == HELD -> let_go(t)
    :: else -> stop_wanted[HANDLE(t, heap)] = false
    fi;
#endif
    signalled[t] = false
}

/* With GIVING_WAY, the first attempt may be called off, and then counts as a stop. */
proctype stopper(byte heap) {
    bool all, signalled[THREADS];
    do
    :: atomic { restarts[heap] < STOPS && !locked[heap] -> locked[heap] = true };
again:
       stop_wanted[HANDLE(0, heap)] = true;
#if THREADS > 1
       stop_wanted[HANDLE(1, heap)] = true;
#endif
       do
       :: d_step { arrived[heap] = false; all = true };
          hold_parked(0);
#if THREADS > 1
          hold_parked(1);
#endif
          if
          :: atomic { all -> arrived[heap] = false; break }
          :: !all && arrived[heap]
#ifdef GIVING_WAY
          :: !all && restarts[heap] == 0 ->
             call_off(0);
#if THREADS > 1
             call_off(1);
#endif
             restarts[heap]++;
             wake(heap);
             goto again
#endif
          fi
       od;
       atomic {
           stopped[heap] = true;
           assert(!in_slow_path[0] && !in_slow_path[THREADS - 1]);
           signalled[0] = false;
           signalled[THREADS - 1] = false
       };
       stopped[heap] = false;
       let_go(0);
#if THREADS > 1
       let_go(1);
#endif
       restarts[heap]++;
       wake(heap);
       locked[heap] = false
    :: restarts[heap] == STOPS -> break
    od
}

init {
    byte i;
    atomic {
        for (i : 0 .. THREADS - 1) {
#ifdef ONLY_LEAVING
            state[HANDLE(i, i)] = PARKED;
            parker[HANDLE(i, i)] = BY_CALL;
#endif
            run thread(i);
            run handler(i)
        }
        for (i : 0 .. LAST) { run stopper(i) }
    }
}
