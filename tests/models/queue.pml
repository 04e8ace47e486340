/* A channel's ring: wf_claim, wf_post and wf_ask of include/weft/kernel/post.h, against
 * wf_queue_serve and wf_queue_reply of src/engine. Each statement is one access to shared memory,
 * in a sequentially consistent order.
 *
 * Two posters make two calls each on a ring of two slots, with one slot for replies. The first may
 * give up in any wait. The second never does, and may post for a crowd of two. The counts start
 * just below their wrap, and a descriptor's tag has fewer bits than they have.
 *
 * No descriptor is torn, lost, overwritten or taken twice; a reply is its asker's own; whoever
 * gives up leaves no hole and no claim; and nobody is left waiting.
 *
 * holds:
 * fails: -DTICKET_BEFORE_ROOM
 * fails: -DLOOK_BUT_NO_CLAIM
 * fails: -DCLAIM_KEPT
 * fails: -DCONTROL_FIRST
 * fails: -DFREED_BEFORE_READ
 * fails: -DPLAIN_COMPARISON
 * fails: -DANSWER_ANY_ASKER
 * fails: -DSTAMP_FIRST
 */
#define DEPTH 2
#define CALLS 2
#define START 30
#define COUNT(x) ((x) & 31)
#define TAG(ticket) (((ticket) + 1) & 7)
#define SLOT(ticket) ((ticket) & (DEPTH - 1))
#define BIT(ticket) (1 << COUNT((ticket) - START))
#ifdef PLAIN_COMPARISON
#define REACHED(seen, wanted) (COUNT(seen) >= COUNT(wanted))
#else
#define REACHED(seen, wanted) (COUNT((seen) - (wanted)) < 16)
#endif
#define IMPATIENT (_pid == 0)

/* wf_local */
byte head = START, claimed = START, room = COUNT(START + DEPTH);
bool reply_held;
/* wf_ring. A descriptor's body is its ticket, and so is the value of its reply. */
byte taken = START, value, stamp = START;
byte tag[DEPTH] = {5, 6}; /* of the two tickets before START */
byte body[DEPTH];
bool asks[DEPTH];
/* For the assertions alone. */
byte posted, carried_out, finished;

/* Leaves `ok` false if the poster gave up. */
inline claim(count)
{
#ifdef TICKET_BEFORE_ROOM
    atomic { ticket = head; head = COUNT(head + count); claimed = head }
    if
    :: REACHED(taken + DEPTH, ticket + count) -> ok = true
    :: IMPATIENT -> ok = false
    fi
#else
    do
    :: seen = COUNT(room - count);
        if
        :: REACHED(seen, claimed) ->
#ifdef LOOK_BUT_NO_CLAIM
            atomic { ok = true; claimed = COUNT(claimed + count) }
#else
            atomic { ok = REACHED(seen, claimed); claimed = COUNT(claimed + count) }
#endif
            if
            :: atomic { ok -> ticket = head; head = COUNT(head + count); seen = 0; break }
#ifdef CLAIM_KEPT
            :: else
#else
            :: atomic { !ok -> claimed = COUNT(claimed - count) }
#endif
            fi
        :: else
        fi;
        seen = COUNT(head + count - DEPTH);
        if
        :: atomic { REACHED(taken, seen) -> seen = taken }
        :: atomic { IMPATIENT -> ok = false; seen = 0; break }
        fi;
        atomic { room = COUNT(seen + DEPTH); seen = 0 }
    od
#endif
}

inline post(at, asking)
{
#ifdef CONTROL_FIRST
    atomic { tag[SLOT(at)] = TAG(at); asks[SLOT(at)] = asking; posted = posted | BIT(at) }
    body[SLOT(at)] = COUNT(at)
#else
    atomic { assert(REACHED(taken + DEPTH, at + 1)); body[SLOT(at)] = COUNT(at) }
    atomic { tag[SLOT(at)] = TAG(at); asks[SLOT(at)] = asking; posted = posted | BIT(at) }
#endif
}

active [2] proctype poster()
{
    byte calls, ticket, seen, lanes;
    bool ok, asking;
    do
    :: atomic { calls == CALLS -> finished++; break }
    :: calls < CALLS ->
        if
        :: lanes = 1
        :: atomic { !IMPATIENT -> lanes = 2 }
        :: atomic { !reply_held -> reply_held = true; asking = true; lanes = 1 }
        fi;
        claim(lanes);
        /* A crowd's lanes need not post in the order of their tickets. */
        do
        :: atomic { ok && lanes > 0 -> lanes-- }
            post(ticket + lanes, asking)
        :: else -> break
        od;
        if
        :: ok && asking && REACHED(stamp, ticket + 1) -> assert(value == ticket)
        :: IMPATIENT || !(ok && asking)
        fi;
        atomic {
            reply_held = reply_held && !asking;
            asking = false; ok = false; ticket = 0; lanes = 0;
            calls++
        }
    od
}

inline answer(to)
{
    owed = owed & ~BIT(to);
    if
#ifdef ANSWER_ANY_ASKER
    :: true ->
#else
    :: asker != COUNT(to)
    :: else ->
#endif
#ifdef STAMP_FIRST
        stamp = COUNT(to + 1);
        value = COUNT(to)
#else
        value = COUNT(to);
        stamp = COUNT(to + 1)
#endif
    fi
}

/* It frees slots one by one or in a batch, and peers answer in any order. */
active proctype engine()
{
    byte next = START, asker, owed, which;
    do
    :: tag[SLOT(next)] == TAG(next) ->
#ifdef FREED_BEFORE_READ
        taken = COUNT(next + 1);
#endif
        atomic {
            assert(body[SLOT(next)] == next && !(carried_out & BIT(next)));
            carried_out = carried_out | BIT(next);
            if
            :: asks[SLOT(next)] -> asker = next; owed = owed | BIT(next)
            :: else
            fi;
            next = COUNT(next + 1)
        }
    :: atomic { taken != next -> taken = next }
    :: atomic {
            owed ->
            do
            :: owed & BIT(START + which) -> break
            :: owed >> (which + 1) -> which++
            od
        }
        answer(START + which);
        which = 0
    :: finished == 2 && tag[SLOT(next)] != TAG(next) && taken == next && !owed -> break
    od;
    assert(taken == head && claimed == head && carried_out == posted)
}
