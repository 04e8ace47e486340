/* Who waits for whom, in words. */
#include "base/text.h"
#include "base/words.h"
#include "team/account.h"
#include "team/health.h"
#include "team/team.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A larger team gets lines for the ranks nearest to this one's trouble, and a tally. */
#define MOST_LINES 16
#define MOST_IN_CYCLE 12
#define NOBODY (-1)

typedef enum doing {
    WAITING,
    MEETING,
    IDLE,
    ABSENT,
    DOINGS
} doing;

/* A rank. One more stands for the collective call, which waits for every rank that is not in it. */
typedef struct node {
    weft_health health;
    doing doing;
    int parent, edges_tried;
    bool reached, on_path, listed;
} node;

typedef struct picture {
    const weft_team *team;
    wf_account *accounts;
    node *nodes;
    int *order, reached; /* as the search came to them */
    char cycle[48 + 12 * MOST_IN_CYCLE];
} picture;

static doing doing_of(const wf_account *account, weft_health health)
{
    /* One that timed out and then left was still part of the trouble. */
    if (!account->known || health > WEFT_LEFT)
        return ABSENT;
    return account->reports[0].struct_size ? WAITING
           : account->step[0]              ? MEETING
           : health == WEFT_LEFT           ? ABSENT
                                           : IDLE;
}

static bool next_edge(const picture *all, int from, int *to)
{
    int size = all->team->size, edge = all->nodes[from].edges_tried++;
    *to = NOBODY;
    if (from == size) {
        *to = edge < size && !all->accounts[edge].step[0] ? edge : NOBODY;
        return edge < size;
    }
    if (all->nodes[from].doing == ABSENT || edge > WF_ACCOUNT_REPORTS)
        return false;
    const wf_account *account = &all->accounts[from];
    const weft_report *report = &account->reports[edge % WF_ACCOUNT_REPORTS];
    if (edge == WF_ACCOUNT_REPORTS)
        *to = account->step[0] ? size : NOBODY;
    else if (report->struct_size && report->peer >= 0 && report->peer < size &&
             report->peer != from)
        *to = report->peer;
    return true;
}

/* The path from `first` to `last` is the end of the search's, and `last` waits for `first`. */
static void write_cycle(picture *all, int first, int last)
{
    int size = all->team->size, length = 0, start = NOBODY;
    bool inside = false;
    wf_append(all->cycle, sizeof all->cycle, "the waits form a cycle: rank");
    for (int i = 0; i < all->reached; i++) {
        int rank = all->order[i];
        inside |= rank == first;
        if (!inside || !all->nodes[rank].on_path || rank == size)
            continue;
        start = length ? start : rank;
        if (++length <= MOST_IN_CYCLE)
            wf_append(all->cycle, sizeof all->cycle, " %d ->", rank);
        if (rank == last)
            break;
    }
    if (length > MOST_IN_CYCLE)
        wf_append(all->cycle, sizeof all->cycle, " %d more ->", length - MOST_IN_CYCLE);
    wf_append(all->cycle, sizeof all->cycle, " %d", start);
}

static int enter(picture *all, int rank, int parent)
{
    all->nodes[rank].reached = all->nodes[rank].on_path = true;
    all->nodes[rank].parent = parent;
    return all->order[all->reached++] = rank;
}

/* Depth first, with no recursion, since a path may have thousands of ranks. */
static void search(picture *all, int root)
{
    for (int at = all->nodes[root].reached ? NOBODY : enter(all, root, NOBODY), to; at != NOBODY;)
        if (!next_edge(all, at, &to)) {
            all->nodes[at].on_path = false;
            at = all->nodes[at].parent;
        } else if (to != NOBODY && !all->nodes[to].reached) {
            at = enter(all, to, at);
        } else if (to != NOBODY && all->nodes[to].on_path && !all->cycle[0]) {
            write_cycle(all, to, at);
        }
}

/* A chain of waits can be long, and its cause is at the end. So ranks that wait get half. */
static void choose_lines(picture *all)
{
    int lines = 0;
    for (int round = 0; round < 3; round++)
        for (int i = 0; i < all->reached && lines < (round ? MOST_LINES : MOST_LINES / 2); i++) {
            node *rank = &all->nodes[all->order[i]];
            if (rank->listed || all->order[i] == all->team->size ||
                (round == 1 && rank->doing < IDLE))
                continue;
            rank->listed = true;
            lines++;
        }
}

static void write_wait(const weft_report *report, char *text, size_t room)
{
    char wait[WF_MESSAGE_BYTES], place[sizeof report->site];
    const char *name = wf_cut_name(memcpy(place, report->site, sizeof place), report->op);
    wf_describe_wait(report, wait, sizeof wait);
    wf_append(text, room, " %s for %s, in %s", report->status ? "has timed out waiting" : "waits",
              wait, name);
    if (report->on_gpu)
        wf_append(text, room, ", block %u", report->block);
    if (*place)
        wf_append(text, room, " at %s", place);
}

static void write_line(const picture *all, int rank, char *text, size_t room)
{
    const wf_account *account = &all->accounts[rank];
    const node *it = &all->nodes[rank];
    const char *joint = "";
    wf_append(text, room, "%srank %d", text[0] ? "\n" : "", rank);
    for (int i = 0; it->doing == WAITING && i < WF_ACCOUNT_REPORTS; i++)
        if (account->reports[i].struct_size) {
            wf_append(text, room, "%s", joint);
            write_wait(&account->reports[i], text, room);
            joint = "; and";
        }
    if (it->doing <= MEETING && account->step[0]) {
        wf_append(text, room, "%s is in the collective call %s", joint, account->step);
        joint = "; and";
    }
    if (it->health != WEFT_ALIVE)
        wf_append(text, room, "%s %s", joint, wf_health_text(all->team->home, rank, it->health));
    else if (it->doing == IDLE)
        wf_append(text, room, " is in no wait");
    else if (it->doing == ABSENT)
        wf_append(text, room, " does not answer");
}

static void write_picture(picture *all, char *text, size_t room)
{
    const weft_team *team = all->team;
    wf_gather_accounts(team->home, 0, team->size, WF_SUMMARY, all->accounts);
    for (int rank = 0; rank < team->size; rank++) {
        all->nodes[rank].health = rank == team->rank ? WEFT_ALIVE : wf_health_of(team, rank);
        all->nodes[rank].doing = doing_of(&all->accounts[rank], all->nodes[rank].health);
    }
    for (int step = 0; step < team->size; step++)
        search(all, (team->rank + step) % team->size);
    choose_lines(all);
    /* The cycle says the most, so the lines leave it room. */
    size_t kept = strlen(all->cycle) + 1, rest = room > kept ? room - kept : 1;
    int others[DOINGS] = {0};
    for (int rank = 0; rank < team->size; rank++)
        if (all->nodes[rank].listed)
            write_line(all, rank, text, rest);
        else
            others[all->nodes[rank].doing]++;
    if (team->size > MOST_LINES)
        wf_append(
            text, rest,
            "\nof the other ranks, %d wait, %d are in a collective call, %d are in no wait, and %d "
            "are gone or silent",
            others[WAITING], others[MEETING], others[IDLE], others[ABSENT]);
    if (all->cycle[0])
        wf_append(text, room, "%s%s", text[0] ? "\n" : "", all->cycle);
}

/* A line for each rank, of 16 at most, then the cycle if the waits form one; no last newline.
 * Between hosts it asks the other processes, and waits half a second at most. `room` is not 0. */
static void describe_waits(const weft_team *team, char *text, size_t room)
{
    size_t count = (size_t)team->size + 1;
    picture all = {.team = team,
                   .accounts = calloc(count, sizeof *all.accounts),
                   .nodes = calloc(count, sizeof *all.nodes),
                   .order = calloc(count, sizeof *all.order)};
    text[0] = 0;
    if (all.accounts && all.nodes && all.order)
        write_picture(&all, text, room);
    else
        wf_append(text, room, "there is no memory to list the ranks' waits");
    free(all.accounts);
    free(all.nodes);
    free(all.order);
}

void wf_say_waits(const weft_team *team)
{
    char text[WF_SAID_BYTES];
    int used = snprintf(text, WF_MESSAGE_BYTES, "%.*s\n", WF_MESSAGE_BYTES - 2, weft_last_error());
    /* Callers put their names in front. */
    describe_waits(team, text + used, sizeof text - (size_t)used - WF_MESSAGE_BYTES);
    wf_say("%s", text);
}

static weft_status describe(const weft_team *team, char *text, size_t room)
{
    WF_TRY(wf_need(team, "the team"));
    if (!text || !room)
        return wf_fail(WEFT_INVALID, "the text is null, or has no room");
    describe_waits(team, text, room);
    char *ours = team->glossary ? strdup(text) : NULL;
    if (ours)
        wf_reword(team->glossary, ours, text, room);
    free(ours);
    return WEFT_OK;
}

weft_status weft_team_describe(weft_team *team, char *text, size_t room)
{
    return wf_finish("team_describe", describe(team, text, room));
}
