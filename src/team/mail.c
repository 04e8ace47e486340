/* Pieces of memory between ranks. Descriptors go to a rank's datagram socket, which it empties
 * whenever it waits. Fabric handles are plain data, and go in ballots. */
#include "team/team.h"
#include "team/verdict.h"

#include <stdio.h>
#include <stdlib.h>

static weft_status keep(weft_team *team, wf_parcel parcel)
{
    wf_parcel *parcels = realloc(team->parcels, (team->parcel_count + 1) * sizeof *parcels);
    if (!parcels) {
        wf_close(&parcel.piece.fd);
        return wf_no_memory();
    }
    parcels[team->parcel_count++] = parcel;
    team->parcels = parcels;
    return WEFT_OK;
}

/* Only wf_mail_find minds a failure to collect. */
static void note_failure(weft_team *team, weft_status status)
{
    if (status == WEFT_OK)
        return;
    team->mail_status = status;
    snprintf(team->mail_message, sizeof team->mail_message, "%s", weft_last_error());
}

void wf_mail_collect(weft_team *team)
{
    /* Bounded, so that a stranger's stream of messages cannot keep a wait from its deadline. */
    for (int taken = 0; team->processes > 1 && taken < 1 << 16; taken++) {
        wf_parcel parcel;
        int fd;
        weft_status status = wf_socket_receive(team->mailbox, &parcel, sizeof parcel, &fd);
        if (status == WEFT_AGAIN)
            return;
        if (status == WEFT_INVALID || status == WEFT_PEER_LOST)
            continue;
        parcel.piece.fd = fd;
        if (status == WEFT_OK && fd >= 0 &&
            wf_same_secret(&parcel.secret, &team->home->board->secret, sizeof parcel.secret))
            status = keep(team, parcel);
        else
            wf_close(&fd);
        note_failure(team, status);
    }
}

weft_status wf_mail_find(const weft_team *team, int rank, uint64_t region, uint32_t part,
                         wf_piece *pieces, uint32_t count)
{
    uint32_t found = 0;
    for (size_t i = 0; i < team->parcel_count; i++) {
        const wf_parcel *parcel = &team->parcels[i];
        if (parcel->rank == rank && parcel->region == region && parcel->part == part &&
            parcel->index < count) {
            pieces[parcel->index] = parcel->piece;
            found++;
        }
    }
    if (found == count)
        return WEFT_OK;
    /* Only now does a failure to collect matter: it may date from an earlier call. */
    if (team->mail_status != WEFT_OK)
        return wf_fail(team->mail_status, "%s", team->mail_message);
    return wf_fail(WEFT_SYSTEM_ERROR, "a descriptor from rank %d did not arrive", rank);
}

void wf_mail_discard(weft_team *team)
{
    /* This cleans up after failures, and must not replace their message with its own. */
    char message[WF_MESSAGE_BYTES];
    snprintf(message, sizeof message, "%s", weft_last_error());
    wf_mail_collect(team);
    wf_say("%s", message);
    for (size_t i = 0; i < team->parcel_count; i++)
        wf_close(&team->parcels[i].piece.fd);
    free(team->parcels);
    team->parcels = NULL;
    team->parcel_count = 0;
    team->mail_status = WEFT_OK;
}

weft_status wf_mail_send(weft_team *team, int rank, wf_parcel parcel)
{
    wf_board *board = team->home->board;
    const wf_name *to = &wf_seat_of(team->home, rank)->member.mailbox;
    parcel.secret = board->secret;
    parcel.rank = team->rank;
    for (wf_stopwatch watch = {0};;) {
        weft_status status =
            wf_socket_send(team->mailbox, to, &parcel, sizeof parcel, parcel.piece.fd);
        /* The vote that follows names a rank that has gone. */
        if (status == WEFT_PEER_LOST ||
            (status == WEFT_AGAIN && wf_is_gone(team->home, rank, false)))
            return WEFT_OK;
        if (status != WEFT_AGAIN)
            return status;
        WF_TRY(wf_check_aborted(team));
        uint64_t waited = wf_lap(&watch);
        if (waited >= team->timeout)
            return wf_fail(WEFT_TIMEOUT, "rank %d does not take its mail", rank);
        wf_mail_collect(team);
        wf_futex_ring(&board->bell);
        wf_back_off(waited);
    }
}

weft_status wf_mail_post(weft_team *team, uint64_t region, uint32_t part, const wf_memory *memory)
{
    for (uint32_t i = 0; i < memory->offer.pieces; i++) {
        wf_parcel parcel = {.region = region,
                            .rank = team->rank,
                            .part = part,
                            .index = i,
                            .piece = memory->pieces[i]};
        if (parcel.piece.fd < 0)
            WF_TRY(keep(team, parcel));
        /* From the next rank on, so that the senders do not all fill one mailbox. */
        for (int step = 1; parcel.piece.fd >= 0 && step < team->size; step++) {
            int rank = (team->rank + step) % team->size;
            if (team->places[rank].process == rank && !wf_is_local(team, rank) &&
                wf_in_circle(team, WF_HOST, rank))
                WF_TRY(wf_mail_send(team, rank, parcel));
        }
    }
    return WEFT_OK;
}

/* Two, so that a window's data and pad take one round. */
typedef struct bulletin {
    uint32_t count;
    uint32_t more;
    struct notice {
        uint64_t region;
        uint32_t part, index;
        wf_piece piece;
    } notices[2];
} bulletin;

_Static_assert(sizeof(bulletin) <= WF_BALLOT_BYTES, "a ballot has room for a bulletin");

/* `*next` is how many of the team's parcels earlier rounds have been through. */
static bulletin write_bulletin(const weft_team *team, size_t *next)
{
    bulletin mine = {0};
    for (; *next < team->parcel_count; ++*next) {
        const wf_parcel *parcel = &team->parcels[*next];
        if (parcel->rank != team->rank)
            continue;
        if ((mine.more = mine.count == 2))
            break;
        mine.notices[mine.count++] =
            (struct notice){parcel->region, parcel->part, parcel->index, parcel->piece};
    }
    return mine;
}

static void read_bulletin(weft_team *team, int rank, const bulletin *theirs)
{
    for (uint32_t i = 0; i < theirs->count && i < 2; i++) {
        const struct notice *notice = &theirs->notices[i];
        wf_parcel parcel = {.region = notice->region,
                            .rank = rank,
                            .part = notice->part,
                            .index = notice->index,
                            .piece = notice->piece};
        parcel.piece.fd = -1;
        note_failure(team, keep(team, parcel));
    }
}

weft_status wf_mail_publish(weft_team *team, const char *step, weft_status status)
{
    size_t next = 0;
    for (bool more = true; more;) {
        bulletin mine = write_bulletin(team, &next);
        WF_TRY(wf_vote(team, step, status, &mine, sizeof mine));
        more = false;
        for (int rank = 0; rank < team->size; rank++) {
            const bulletin *theirs = wf_payload(team, rank);
            more |= theirs->more != 0;
            if (wf_leads_process(team) && !wf_is_local(team, rank))
                read_bulletin(team, rank, theirs);
        }
    }
    return status;
}
