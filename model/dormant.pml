/* Dormant threads, after src/mutator/stop.c. Any stop may leave a parked thread held and take it off
 * the list that later stops go through. No thread may run in a stop, and when the stops end, each
 * has to be able to leave its blocking region. Sleepers are woken all at once: stop.pml has the
 * chain.
 *
 * check: THREADS=2
 * fails: THREADS=2 ROUSED_IN_A_STOP
 * fails: THREADS=2 ROUSED_BUT_NOT_LISTED
 * fails: THREADS=2 DORMANT_NOT_WOKEN
 * fails: THREADS=2 ONLY_ONE_LOOK
 */

mtype = { RUNNING, PARKED, HELD };

mtype state[THREADS] = RUNNING;
bool stop_wanted[THREADS], dormant[THREADS], awake[THREADS] = true;
bool restarted[THREADS]; /* `restarts` has changed since it was read */
bool woken[THREADS];
bool rousing, stopped;

inline let_go(thread) {
    state[thread] = PARKED;
    stop_wanted[thread] = false
}

inline await_restart() {
    looked = false;
    do
    :: restarted[_pid] = false;
       if
       :: !stop_wanted[_pid] -> break
       :: else
       fi;
       if
       :: dormant[_pid] && !looked ->
#ifndef ROUSED_IN_A_STOP
          atomic { !rousing -> rousing = true };
#endif
          dormant[_pid] = false;
#ifndef ROUSED_BUT_NOT_LISTED
          awake[_pid] = true;
#endif
          let_go(_pid);
#ifndef ROUSED_IN_A_STOP
          rousing = false
#endif
       :: else ->
          d_step { woken[_pid] = restarted[_pid] }; /* os_wait() */
          woken[_pid]
       fi;
#ifdef ONLY_ONE_LOOK
       looked = true
#endif
    od
}

active [THREADS] proctype thread() {
    bool looked;
    do
    :: assert(!stopped);
       state[_pid] = PARKED;
       if
       :: skip
       :: break
       fi;
       do /* unpark() */
       :: if
          :: !stop_wanted[_pid] ->
             if
             :: atomic { state[_pid] == PARKED -> state[_pid] = RUNNING }; break
             :: state[_pid] != PARKED
             fi
          :: else
          fi;
          await_restart()
       od
    od
}

active proctype stopper() {
    byte i;
    bool held;
    do
    :: atomic { !rousing -> rousing = true };
       for (i : 0 .. THREADS - 1) { stop_wanted[i] = stop_wanted[i] || awake[i] }
       for (i : 0 .. THREADS - 1) {
           if
           :: atomic { awake[i] && state[i] != RUNNING -> state[i] = HELD }
           :: !awake[i]
           fi
       }
       stopped = true;
       stopped = false;
       for (i : 0 .. THREADS - 1) {
           if
           :: awake[i] -> let_go(i); held = true
           :: awake[i] ->
              awake[i] = false;
              dormant[i] = true;
#ifndef DORMANT_NOT_WOKEN
              held = true
#endif
           :: else
           fi
       }
       rousing = false;
       for (i : 0 .. THREADS - 1) { restarted[i] = true }
       for (i : 0 .. THREADS - 1) { woken[i] = woken[i] || held }
       held = false
    :: break
    od
}
