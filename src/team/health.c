#include "team/health.h"

#include "team/team.h"

/* In a larger team, a rank that leaves would touch too many pages. The CPU's waits then fetch that
 * news themselves. */
#define FEW_RANKS 128

static void latch(const wf_home *home, int rank, int peer)
{
    /* Whoever finds it set also finds what the peer had sent: pairs with wf_trouble. */
    __atomic_store_n((uint32_t *)wf_latch_at(home, rank, peer), WEFT_PEER_LOST, __ATOMIC_RELEASE);
    /* Pairs with the acquire in wf_look_out. */
    __atomic_store_n(&wf_state_of(home, rank)->troubled, 1, __ATOMIC_RELEASE);
}

static bool can_latch(const wf_home *home, int rank, int peer)
{
    uint32_t fate = wf_seat_of(home, peer)->fate;
    /* A process that wakes up can hear itself. */
    if (wf_same_process(home, rank, peer))
        fate &= ~(uint32_t)WF_UNHEARD;
    return rank != peer && (fate & WF_FINISHED || (fate && !wf_seat_of(home, rank)->networked));
}

void wf_tell_launcher(const wf_home *home, int rank)
{
    uint32_t earlier = home->job ? home->job->mourned : 0;
    if (home->job && (!earlier || home->job->exited[(earlier - 1) % WEFT_MAX_RANKS]))
        atomic_compare_exchange_strong(&home->job->mourned, &earlier,
                                       wf_seat_of(home, rank)->member.job_rank);
}

void wf_declare(const wf_home *home, int rank, uint32_t fate)
{
    wf_seat *seat = wf_seat_of(home, rank);
    /* Not by `fate`: the first to find out may have died in the loop below. */
    if ((seat->announced & fate) == fate)
        return;
    fate |= atomic_fetch_or(&seat->fate, fate);
    if (!seat->left && fate == WF_ENDED)
        wf_tell_launcher(home, rank);
    home->board->tidings++;
    bool to_all = !seat->left || home->size <= FEW_RANKS;
    int other = home->spans_hosts ? wf_leader_of(home, home->rank) : 0;
    do {
        const wf_seat *theirs = wf_seat_of(home, other);
        if ((to_all || theirs->gpu >= 0) && !theirs->left && can_latch(home, other, rank))
            latch(home, other, rank);
        other = home->spans_hosts ? theirs->next : (other + 1) % home->size;
    } while (other);
    seat->announced |= fate;
    if (!seat->left)
        wf_futex_ring(&home->board->bell);
}

void wf_declare_process(const wf_home *home, int leader, uint32_t fate)
{
    int rank = leader;
    do
        wf_declare(home, rank, fate);
    while ((rank = wf_seat_of(home, rank)->next));
}

bool wf_has_closed_ports(const wf_home *home, int leader)
{
    wf_seat *seat = wf_seat_of(home, leader);
    wf_address address = seat->member.address;
    for (int i = 0; i <= WF_CANARIES; i++) {
        address.port = i ? seat->canaries[i - 1] : address.port;
        if (!(seat->refusals >> i & 1) && (!address.port || wf_tcp_is_refused(&address)))
            seat->refusals |= 1U << i;
    }
    return seat->refusals == (2U << WF_CANARIES) - 1;
}

void wf_take_tidings(weft_team *team)
{
    team->tidings = team->home->board->tidings;
    for (int peer = 0; peer < team->size; peer++)
        if (can_latch(team->home, team->rank, peer))
            wf_latch_loss(team, peer);
}

bool wf_loss_is_latched(const weft_team *team, int peer)
{
    return __atomic_load_n((uint32_t *)wf_latch_at(team->home, team->rank, peer),
                           __ATOMIC_ACQUIRE) == WEFT_PEER_LOST;
}

void wf_latch_loss(const weft_team *team, int peer)
{
    latch(team->home, team->rank, peer);
}

weft_health wf_health_on(const wf_home *home, int rank)
{
    const wf_seat *seat = wf_seat_of(home, rank), *leader = wf_seat_of(home, seat->process);
    /* Or a wire that ends just after the look below would pass for silence. */
    if (!seat->fate && !seat->left)
        return WEFT_ALIVE;
    for (wf_stopwatch watch = {0}; leader->suspected && wf_lap(&watch) < WF_SECOND;)
        wf_back_off(watch.waited);
    /* First, since a rank that leaves says so before it ends. */
    uint32_t fate = seat->fate;
    return seat->left ? WEFT_LEFT : fate & WF_ENDED ? WEFT_DEAD : fate ? WEFT_SILENT : WEFT_ALIVE;
}

weft_health wf_health_of(const weft_team *team, int rank)
{
    bool latched = wf_loss_is_latched(team, rank);
    weft_health health = wf_health_on(team->home, rank);
    return health == WEFT_ALIVE && latched ? WEFT_SILENT : health;
}

const char *wf_health_text(const wf_home *home, int rank, weft_health health)
{
    if (health == WEFT_SILENT)
        return wf_seat_of(home, rank)->cut
                   ? "has lost its connection"
                   : "has fallen silent (stopped or cut off; see WEFT_SILENCE)";
    return health == WEFT_LEFT ? "has left" : health == WEFT_DEAD ? "has died" : "is alive";
}
