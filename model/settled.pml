/* Roots that minor collections skip, after src/mutator/fibers.c and src/collect/settled.c.
 *
 * Three private fibers each hold one reference, to a young cell or an old one. A thread resumes
 * them, moves references between them and its own root, and frees the last. A cycle goes down the
 * table of the settled ones beside it. No stop may free a cell that is held, and nothing may read a
 * fiber that runs or has been freed. Pins and finalizers are the same with no claim.
 *
 * check: FIBERS=3
 * fails: FIBERS=3 NO_WAKING
 * fails: FIBERS=3 WAKING_DOES_NOT_WAIT
 * fails: FIBERS=3 STOP_IN_WAKING
 * fails: FIBERS=3 CYCLE_GOES_UP
 * fails: FIBERS=3 FREED_UNWOKEN
 */

#define EACH for (i : 0 .. FIBERS - 1)
#define BIT(n) (1 << (n))

mtype = { ACTIVE, SETTLED, CLAIMED, IDLE, ROOTS, REMARK, NOTHING, YOUNG, WHITE, BLACK };

/* A reference is known by what it leads to. No two lead to the same cell. */
mtype held[FIBERS] = WHITE, root = NOTHING;
mtype state[FIBERS] = ACTIVE, cycle = IDLE;
byte table[FIBERS], count = FIBERS, settled, cursor;
byte woken, running, freed; /* sets of fibers */
bool heap_locked, busy;
byte i, j; /* zero between steps */

inline exchange(fiber, place) {
    j = 0;
    do
    :: table[j] != fiber -> j++
    :: else -> break
    od;
    table[j] = table[place];
    table[place] = fiber;
    j = 0
}

inline take_woken() {
    EACH {
        if
        :: woken & BIT(i) -> settled--; exchange(i, settled)
        :: else
        fi
    }
    woken = 0; i = 0
}

/* What is promoted during a cycle is black. */
#define SURVIVOR(cell) (cell == NOTHING -> NOTHING : (cycle == IDLE -> WHITE : BLACK))

inline minor() {
    take_woken();
    root = SURVIVOR(root);
    EACH {
        if
        :: i < settled -> assert(held[table[i]] != YOUNG)
        :: i >= settled && i < count -> held[table[i]] = SURVIVOR(held[table[i]])
        :: else
        fi
    }
    EACH {
        if
        :: state[i] == ACTIVE && !((running | freed) & BIT(i)) ->
           j = 0;
           do
           :: table[j] != i -> j++
           :: else -> break
           od;
           if
           :: j >= settled -> exchange(i, settled); settled++; state[i] = SETTLED
           :: else -> j = 0
           fi
        :: else
        fi
    }
    i = 0
}

inline sweep() {
    EACH {
        assert(held[i] != WHITE);
        held[i] = (held[i] == BLACK -> WHITE : held[i])
    }
    root = (root == BLACK -> WHITE : root);
    cycle = IDLE; cursor = 0; i = 0
}

#ifdef CYCLE_GOES_UP
#define FIRST 0
#define FINISHED (cursor >= settled)
#define NEXT cursor++; fiber = table[cursor - 1]
#else
#define FIRST FIBERS
#define FINISHED (!cursor || !settled)
#define NEXT cursor = (cursor < settled -> cursor : settled) - 1; fiber = table[cursor]
#endif

/* It stands for whoever has the cycle's lock, so no stop comes in the middle of a scan. A scan for
 * an owner that has been reached goes on with no heap lock, so none here keeps that. */
active proctype collector() {
    byte fiber;
    d_step { EACH { table[i] = i } i = 0 };
    do
    :: d_step { !heap_locked && !busy -> minor() }
    :: d_step { !heap_locked && !busy && cycle == IDLE -> cycle = ROOTS; cursor = FIRST; minor() }
    :: d_step { !heap_locked && cycle == ROOTS && FINISHED -> cycle = REMARK }
    :: d_step { !heap_locked && !busy && cycle == REMARK -> minor(); sweep() }
    :: d_step { !heap_locked && cycle == ROOTS && !FINISHED -> NEXT };
       if
       :: d_step { state[fiber] == SETTLED -> state[fiber] = CLAIMED };
          d_step {
              assert(!((running | freed) & BIT(fiber)));
              held[fiber] = (held[fiber] == WHITE -> BLACK : held[fiber])
          };
          d_step { state[fiber] = SETTLED; fiber = 0 }
       :: d_step { state[fiber] != SETTLED -> fiber = 0 }
       fi
    od
}

inline wake(fiber) {
    if
    :: d_step { state[fiber] == SETTLED -> state[fiber] = ACTIVE };
       woken = woken | BIT(fiber)
#ifdef WAKING_DOES_NOT_WAIT
    :: state[fiber] == CLAIMED
#endif
    :: state[fiber] == ACTIVE
    fi
}

active proctype thread() {
    byte mine;
    mtype other;
    table[FIBERS - 1] == FIBERS - 1;
    do
    :: root = YOUNG
    :: if
       :: mine = 0
       :: mine = 1
       :: d_step { !freed -> mine = FIBERS - 1 }
       fi;
#ifndef STOP_IN_WAKING
       busy = true;
#endif
#ifndef NO_WAKING
       wake(mine);
#endif
       d_step { running = BIT(mine); busy = false };
       d_step { other = held[mine]; held[mine] = root; root = other; other = 0 };
       d_step { running = 0; mine = 0 }
    :: d_step { !freed -> heap_locked = true };
#ifndef FREED_UNWOKEN
       wake(FIBERS - 1);
#endif
       d_step {
           take_woken();
           count--;
           exchange(FIBERS - 1, count);
           freed = BIT(FIBERS - 1);
           held[FIBERS - 1] = NOTHING;
           heap_locked = false
       }
    od
}
