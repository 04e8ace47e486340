/* The agreement of src/team/accord.c, for three ranks, of which any may crash at any step.
 *
 * By default they are on hosts of their own. Each has its own flags, may suspect any rank at any
 * time, and may never hear what another has shown: that is every partition and every delay. It may
 * also act on any stance that another has ever shown. A rank that is seen to be gone has been heard
 * up to its last READY. With ONE_HOST all share one set of flags, and need no quorum. With TURNS a
 * team may break or a call fail and be made again, but only rank 2 is suspected. With CRASHES_ONLY
 * nobody is suspected falsely, and then every survivor must commit. It covers one shrink, and so
 * leaves out a rank that deserts a team which others then shrink.
 *
 * holds:
 * holds: -DONE_HOST
 * holds: -DTURNS
 * holds: -DTURNS -DONE_HOST
 * holds: -DCRASHES_ONLY
 * fails: -DHALF_IS_ENOUGH
 * fails: -DFORGET_RIVALS
 * fails: -DFORGET_COMMITS
 * fails: -DONE_HOST -DNO_SECOND_LOOK
 * fails: -DONE_HOST -DIGNORE_COMMITS
 */
#define N 3
#define ALL 7
#define BIT(rank) (1 << (rank))
#define HAS(set, rank) (((set) >> (rank)) & 1)
#define COUNT(set) (HAS(set, 0) + HAS(set, 1) + HAS(set, 2))
/* A view is the ranks that are out, plus 8 in the second turn. */
#define IN(view) (~(view) & ALL)
#define NONE 16
/* The side that has the lowest rank wins a tie. */
#define LOWEST(set) ((set) & -(set))
#ifdef HALF_IS_ENOUGH
#define BEATS(us, them) (COUNT(us) >= COUNT(them))
#else
#define BEATS(us, them) \
    (COUNT(us) > COUNT(them) || (COUNT(us) == COUNT(them) && (LOWEST((us) | (them)) & (us))))
#endif

#ifdef ONE_HOST
#define OWN 0
#define QUORUM true
#else
#define OWN me
/* One that has gone counts all the same if it was ready to go on without this rank, or committed. */
#if defined(FORGET_RIVALS)
#define SURELY_GONE(rank) HAS(dead, rank)
#elif defined(FORGET_COMMITS)
#define SURELY_GONE(rank) (HAS(dead | went_on, rank) && !HAS(ready_without[rank], me))
#else
#define SURELY_GONE(rank) (HAS(dead, rank) && !HAS(ready_without[rank], me))
#endif
#define GONE (SURELY_GONE(0) | SURELY_GONE(1) << 1 | SURELY_GONE(2) << 2)
#define QUORUM BEATS(IN(view), view & ALL & ~GONE)
#endif

/* More than the code allows: a rank may have been at any view before its present one. */
#define IS_HERE(rank) (HAS(view, rank) || (here[rank] != NONE && (here[rank] & view) == view))
#define IS_READY(rank) (HAS(view, rank) || HAS(ready[rank], view))
#define HEEDS(rank) (shown_commit[rank] != NONE && !HAS(view, rank))
#define HEEDS_ANY (HEEDS(0) || HEEDS(1) || HEEDS(2))
#define TOLD ((here[0] | here[1] | here[2]) & ~NONE)
#ifdef ONE_HOST
#define SUSPECT(bit) flags[OWN] = flags[OWN] | bit; goto look
#else
/* Nobody else sees its flags, so it follows them at once. */
#define SUSPECT(bit) flags[OWN] = flags[OWN] | bit; seen = flags[OWN]; goto follow
#endif

mtype = {AWAY, HERE, READY};
byte flags[N];               /* a view */
byte here[N] = NONE;         /* the latest view */
int ready[N];                /* a set of views */
byte ready_without[N];
byte shown_commit[N] = NONE;
byte team[N] = NONE;         /* that the call has returned */
byte dead;                   /* crashed, or left after it was voted out */
byte went_on;                /* left for the new team, and so was heard to commit */
bool gave_up;

/* On one host there is one team. Between hosts, a rank that was voted out at the last moment may
 * hold an earlier one; but none of the later team does, and it has no quorum there. */
inline compare(a, b) {
    if
    :: a == NONE || b == NONE || a == b
#if defined(ONE_HOST)
    :: else -> assert(false)
#else
    :: else ->
        assert((IN(a) & IN(b)) == IN(a) || (IN(a) & IN(b)) == IN(b))
        assert(!HAS(IN(b), me) || !HAS(IN(a), other))
        assert(!BEATS((IN(a) ^ IN(b)) & ~dead, IN(a) & IN(b)))
#endif
    fi
}

inline forget() {
    view = 0; seen = 0; kept = NONE; phase = AWAY
}

active [N] proctype rank() {
    byte me = _pid, view, seen, kept = NONE, other;
    mtype phase = AWAY;
look:
#ifndef CRASHES_ONLY
end:
#endif
    atomic {
        if
#if !defined(ONE_HOST) || defined(CRASHES_ONLY)
        :: goto gone /* on one host, that is otherwise no different from being slow */
#endif
        /* The view changes in two steps: others may commit in between. */
        :: phase == AWAY || flags[OWN] != view -> seen = flags[OWN]
        :: HEEDS_ANY -> goto heed
        :: phase == HERE && IS_HERE(0) && IS_HERE(1) && IS_HERE(2) && QUORUM ->
            kept = NONE
            if
            :: phase = READY; kept = view
               ready[me] = ready[me] | BIT(view); ready_without[me] = view
#if defined(TURNS) || defined(CRASHES_ONLY)
            :: view < 8 -> flags[OWN] = flags[OWN] | 8 /* the team broke */
#endif
            fi
            goto look
        :: phase == READY && IS_READY(0) && IS_READY(1) && IS_READY(2) -> goto commit
#ifdef CRASHES_ONLY
        :: dead & ~flags[OWN] -> flags[OWN] = flags[OWN] | dead; goto look
        :: TOLD & ~flags[OWN] -> flags[OWN] = flags[OWN] | TOLD; goto look
#else
        :: !HAS(flags[OWN], 2) -> SUSPECT(4)
#ifndef TURNS
        :: !HAS(flags[OWN], 0) -> SUSPECT(1)
        :: !HAS(flags[OWN], 1) -> SUSPECT(2)
#else
        :: flags[OWN] < 8 && ((flags[0] | flags[1] | flags[2]) & 8) -> SUSPECT(8)
        /* The call fails, and is made again. */
        :: !gave_up && view < 8 && phase != AWAY ->
            gave_up = true; flags[OWN] = flags[OWN] | 8; forget(); goto look
#endif
#endif
        fi
    }
    atomic {
        if
        :: HEEDS_ANY -> goto heed
#if defined(ONE_HOST) && !defined(IGNORE_COMMITS)
        :: !HEEDS_ANY
#else
        :: true
#endif
        fi
follow:
        if
        :: HAS(seen, me) -> goto voted_out
        :: else
        fi
        view = seen; seen = 0; phase = HERE
        here[me] = view
        goto look
    }
heed:
    atomic {
        if
        :: HEEDS(0) -> other = 0
        :: HEEDS(1) -> other = 1
        :: HEEDS(2) -> other = 2
        :: else -> goto look
        fi
        if
        :: shown_commit[other] == kept -> other = 0
        :: else -> other = 0; goto voted_out
        fi
    }
commit:
    atomic { shown_commit[me] = kept; view = 0; seen = 0; phase = AWAY }
    atomic {
#ifndef NO_SECOND_LOOK
        if
        :: HAS(flags[OWN], me) -> shown_commit[me] = NONE; goto voted_out
        :: else
        fi
#endif
        team[me] = kept
        for (other : 0 .. N - 1) { compare(team[me], team[other]) }
        other = 0; forget()
        if
        :: went_on = went_on | BIT(me); goto done
        :: goto gone
        fi
    }
voted_out:
#ifdef CRASHES_ONLY
    assert(false)
#endif
gone:
    atomic {
        dead = dead | BIT(me); forget()
#ifndef ONE_HOST
        flags[me] = flags[me] & 8
#endif
    }
done:
}
