#include "team/inquest.h"

/* A dying process closes its sockets one after another. */
#define CLOSING (200 * WF_MILLISECOND)
/* News of a death comes by another way than the dead one's last words. */
#define LAST_WORDS (20 * WF_MILLISECOND)

bool wf_inquest_is_refused(wf_mesh *mesh, const wf_address *address)
{
    pthread_mutex_unlock(&mesh->lock);
    bool refused = wf_tcp_is_refused(address);
    pthread_mutex_lock(&mesh->lock);
    return refused;
}

/* ---- Canaries ---- */

/* From halfway round, where another host's processes are likeliest. */
static bool find_keeper(wf_mesh *mesh)
{
    for (int step = 0; step < mesh->count; step++) {
        mesh->keeper = (mesh->own + mesh->count / 2 + step) % mesh->count;
        if (!mesh->peers[mesh->keeper].lost && !mesh->peers[mesh->keeper].silent)
            return true;
    }
    return false;
}

static void tell_of_canaries(wf_mesh *mesh, int process)
{
    wf_news news = {.about = WF_NEWS_CANARIES, .number = (uint32_t)mesh->keeper};
    for (int i = 0; i < WF_CANARIES; i++)
        news.value |= (uint64_t)mesh->canaries[i].port << 16 * i;
    wf_mesh_tell(mesh, process, &news);
}

static wf_address canary_of(const wf_mesh *mesh, const wf_mesh_party *peer, size_t index)
{
    wf_address address = *wf_mesh_address(mesh, peer);
    address.port = wf_seat_of(mesh->home, peer->rank)->canaries[index];
    return address;
}

void wf_inquest_hear_canaries(wf_mesh *mesh, const wf_mesh_party *peer, const wf_news *news)
{
    wf_tripwire *wires = mesh->tripwires + (peer - mesh->peers) * WF_CANARIES;
    for (size_t i = 0; i < WF_CANARIES; i++) {
        wf_seat_of(mesh->home, peer->rank)->canaries[i] = (uint16_t)(news->value >> 16 * i);
        wf_address address = canary_of(mesh, peer, i);
        if (address.port && news->number == (uint32_t)mesh->own && wires[i].fd < 0)
            wf_tripwire_lay(&wires[i], &address, mesh->poller);
    }
}

/* One that has fallen silent, or whose link has failed, stays so. */
bool wf_inquest_note_dying(wf_mesh *mesh, uint32_t process)
{
    if (process >= (uint32_t)mesh->count)
        return false;
    wf_mesh_party *peer = &mesh->peers[process];
    if (peer->dying || peer->silent ||
        (peer->lost && !wf_seat_of(mesh->home, peer->rank)->suspected))
        return false;
    peer->dying = true;
    wf_mesh_suspect(mesh, (int)process);
    return true;
}

void wf_inquest_hear_tripwire(wf_mesh *mesh, wf_tripwire *wire, uint32_t events)
{
    size_t index = (size_t)(wire - mesh->tripwires);
    wf_news news = {.about = WF_NEWS_DYING, .number = (uint32_t)(index / WF_CANARIES)};
    const wf_mesh_party *peer = &mesh->peers[news.number];
    wf_address address = canary_of(mesh, peer, index % WF_CANARIES);
    if (!wf_tripwire_hear(wire, mesh->poller, events) || mesh->closing || peer->dying ||
        wf_mesh_remaining_rank(mesh, (int)news.number) < 0 ||
        !wf_inquest_is_refused(mesh, &address) || !wf_inquest_note_dying(mesh, news.number))
        return;
    wf_mesh_tell_all(mesh, &news);
}

void wf_inquest_begin(wf_mesh *mesh)
{
    for (int i = 0; i < WF_CANARIES; i++)
        wf_canary_start(&mesh->canaries[i], *wf_mesh_address(mesh, &mesh->peers[mesh->own]));
    find_keeper(mesh);
    for (int process = 0; process < mesh->count; process++)
        tell_of_canaries(mesh, process);
}

/* ---- Suspects ---- */

void wf_mesh_suspect(wf_mesh *mesh, int process)
{
    wf_seat *seat = wf_seat_of(mesh->home, mesh->peers[process].rank);
    mesh->suspects += !seat->suspected;
    seat->suspected = true;
    mesh->peers[process].since = wf_clock();
}

/* Ends the wire of a dying process, once nothing more comes. */
static bool has_said_all(wf_mesh *mesh, wf_mesh_party *peer)
{
    bool due = wf_clock() - peer->since >= LAST_WORDS;
    uint64_t heard = peer->wire.heard_count;
    if (!peer->lost && peer->wire.fd >= 0)
        wf_mesh_hear(mesh, peer);
    if (!peer->lost && due && peer->wire.heard_count == heard)
        wf_mesh_lose(mesh, peer);
    return peer->lost;
}

static void declare_dead(wf_mesh *mesh, const wf_mesh_party *peer)
{
    /* Before the survivors on its host make a new team, whose listeners may get its ports. */
    pthread_mutex_unlock(&mesh->lock);
    wf_has_closed_ports(mesh->home, peer->rank);
    pthread_mutex_lock(&mesh->lock);
    wf_declare_process(mesh->home, peer->rank, WF_ENDED);
}

/* A wire may also end through a fault of the link. A dead process's port refuses callers. */
static void try_suspects(wf_mesh *mesh)
{
    for (int process = 0; mesh->suspects && process < mesh->count; process++) {
        wf_mesh_party *peer = &mesh->peers[process];
        wf_seat *seat = wf_seat_of(mesh->home, peer->rank);
        if (!seat->suspected || !has_said_all(mesh, peer))
            continue;
        bool last = wf_clock() - peer->since >= CLOSING;
        if (peer->dying || wf_inquest_is_refused(mesh, wf_mesh_address(mesh, peer)))
            declare_dead(mesh, peer);
        else if (!last)
            continue;
        seat->suspected = false;
        mesh->suspects--;
    }
}

void wf_inquest_turn(wf_mesh *mesh)
{
    try_suspects(mesh);
    if (!mesh->closing && (mesh->peers[mesh->keeper].lost || mesh->peers[mesh->keeper].silent) &&
        find_keeper(mesh))
        tell_of_canaries(mesh, mesh->keeper);
}
