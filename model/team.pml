/* Several markers in a cycle, after src/collect/team.c. Work is a count of items, and scanning one
 * may find two more. Any marker's time may run out at any step. One item is the key of an
 * ephemeron that the leader may come to wait for.
 *
 * When the leader has closed the team, a stop may come. Then no helper may mark, all work has to be
 * the leader's, and nothing may still wait for a key that has been reached. Nor may the leader mark
 * with plain stores while a helper marks.
 *
 * check: HELPERS=2
 * fails: HELPERS=2 CLOSE_DOES_NOT_WAIT
 * fails: HELPERS=2 NO_LOOK_AFTER_WAITING
 * fails: HELPERS=2 POOL_NOT_TAKEN_BACK
 * fails: HELPERS=2 PLAIN_WITH_WORK_IN_POOL
 * fails: HELPERS=2 KEYS_NOT_LOOKED_AT
 */

byte stack[HELPERS + 1], undiscovered = 3;
byte pool, taken, hungry;
bool locked, open, atomic_marks;
bool key_reached, waiting;

inline acquire() {
    atomic { !locked -> locked = true }
}

inline drain() {
    do
    :: d_step { stack[_pid] -> assert(!_pid || atomic_marks); stack[_pid]-- }
    :: d_step { stack[_pid] && undiscovered -> stack[_pid]++; undiscovered-- }
    :: d_step { stack[_pid] && !key_reached -> key_reached = true; waiting = waiting && _pid }
    :: d_step { !_pid && stack[0] && !key_reached -> waiting = true }
    :: hungry && !pool && stack[_pid] > 1 -> /* share() */
       atomic_marks = atomic_marks || !_pid;
       acquire();
       d_step { pool = pool + stack[_pid] / 2; stack[_pid] = stack[_pid] - stack[_pid] / 2; locked = false }
    :: d_step { !_pid && atomic_marks && !locked && !taken ->
#ifndef PLAIN_WITH_WORK_IN_POOL
           stack[0] = stack[0] + pool; pool = 0;
#endif
           atomic_marks = false
       }
    :: break
    od;
    skip
}

inline await_offer() {
    d_step { hungry++; locked = false };
    d_step { !locked -> locked = true; hungry-- }
}

inline take() {
    d_step { stack[_pid] = stack[_pid] + (pool + hungry) / (hungry + 1); pool = pool - (pool + hungry) / (hungry + 1) }
}

active proctype leader() {
    stack[0] = 2;
end:
    do
    :: stack[0] && !waiting ->
       d_step { !locked -> open = true };
       do
       :: drain();
          if
          :: !stack[0] -> /* refill() */
             acquire();
             if
             :: !pool -> await_offer()
             :: else
             fi;
             take();
             locked = false
          :: break
          fi
       od;
       atomic { !locked -> open = false };
#ifdef CLOSE_DOES_NOT_WAIT
       acquire();
#else
       d_step { !locked && !taken -> locked = true };
#endif
#ifndef POOL_NOT_TAKEN_BACK
       d_step { stack[0] = stack[0] + pool; pool = 0 };
#endif
       d_step { locked = false; atomic_marks = false };
#ifndef KEYS_NOT_LOOKED_AT
       waiting = waiting && !key_reached;
#endif
       assert(!taken && !pool && !stack[1] && !stack[HELPERS] && !(waiting && key_reached))
    od
}

active [HELPERS] proctype helper() {
end:
    do
    :: open ->
       acquire();
       do
       :: open ->
          if
          :: !pool -> await_offer()
          :: else
          fi;
#ifndef NO_LOOK_AFTER_WAITING
          if
          :: !open || !pool -> break
          :: else
          fi;
#endif
          taken++;
          take();
          locked = false;
          drain();
          d_step { !locked -> locked = true; pool = pool + stack[_pid]; stack[_pid] = 0; taken-- }
       :: break
       od;
       locked = false
    od
}
