/* The probes of libfabric, the mlx5 route and PMIx. No packet leaves the host. */
#include "base/settings.h"
#include "exchange.h"
#include "host.h"
#include "net/net.h"
#include "probes.h"
#include "team/pmix.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* An endpoint that is its own peer. */
typedef struct loop {
    wf_net *net;
    wf_net_range *range;
    wf_net_key key;
    uint64_t deadline;
    exchange_data data[4];
} loop;

enum {
    SOURCE,
    SENT,
    WRITTEN,
    READ
};

static weft_status start(loop *own, int step, bool *ended)
{
    wf_net_transfer transfer = {.range = own->range,
                                .local = (uint64_t)&own->data[step == READ ? READ : SOURCE],
                                .bytes = EXCHANGE_BYTES,
                                .token = own};
    if (step == SENT)
        return wf_net_send(own->net, &transfer, ended);
    return step == WRITTEN ? wf_net_write(own->net, &transfer, &own->key, WRITTEN * EXCHANGE_BYTES)
                           : wf_net_read(own->net, &transfer, &own->key, 0);
}

static weft_status take_step(loop *own, int step, const char *name)
{
    bool started = false, ended = false, came = step != SENT;
    while (!ended || !came) {
        weft_status status = started ? WEFT_OK : start(own, step, &ended);
        started = status == WEFT_OK;
        WF_TRY(status == WEFT_AGAIN ? WEFT_OK : status);
        wf_net_event events[WF_NET_EVENTS];
        size_t count = wf_net_poll(own->net, events);
        for (const wf_net_event *event = events; event < events + count; event++) {
            if (event->error)
                return wf_fail(WEFT_SYSTEM_ERROR, "%s failed: %s", name, event->error);
            ended |= event->token != NULL;
            if (event->bytes == EXCHANGE_BYTES) {
                memcpy(&own->data[SENT], event->data, EXCHANGE_BYTES);
                came = true;
            }
        }
        if (wf_clock() > own->deadline)
            return wf_fail(WEFT_TIMEOUT, "%s over %s never arrived", name,
                           wf_net_traits_of(own->net)->name);
        if (!count)
            wf_back_off(0);
    }
    return exchange_compare(&own->data[step], &own->data[SOURCE], 0, name);
}

static weft_status go_round(loop *own, const wf_net_wish *wish)
{
    wf_net_card card;
    trial_doing("opening the network");
    WF_TRY(wf_net_open(wish, &own->net, &card));
    WF_TRY(wf_net_meet(own->net, 0, &card));
    WF_TRY(wf_net_register(own->net, (uint64_t)own->data, sizeof own->data, NULL, &own->range,
                           &own->key));
    trial_doing("using the network");
    WF_TRY(take_step(own, SENT, "a message"));
    WF_TRY(take_step(own, WRITTEN, "a write"));
    return take_step(own, READ, "a read");
}

static weft_status try_network(const trial_rank *me, const wf_net_wish *wish, wf_net_traits *traits)
{
    loop own = {.deadline = wf_clock() + (uint64_t)(me->patience * 1e9),
                .data[SOURCE] = exchange_pattern(1, 0)};
    weft_status status = go_round(&own, wish);
    if (status == WEFT_OK)
        *traits = *wf_net_traits_of(own.net);
    wf_net_close(own.net);
    return status;
}

static weft_status use_loopback(const trial_rank *me)
{
    wf_net_offers offers;
    wf_net_traits traits;
    trial_doing("loading libfabric");
    WF_TRY(wf_net_survey(&offers));
    WF_TRY(try_network(me, &(wf_net_wish){.choice = getenv("WEFT_NETWORK"), .ranks = 1}, &traits));
    /* The best comes first. */
    snprintf(host->provider, sizeof host->provider, "%.*s", (int)strcspn(offers.choices, ":"),
             offers.choices);
    trial_note("%u.%u; carried data over %s; it has %s", offers.major, offers.minor, traits.name,
               offers.choices);
    return WEFT_OK;
}

weft_status probe_libfabric(void)
{
    return trial_run(1, 1, use_loopback, NULL);
}

/* As the ranks of a job across hosts would, with a GPU each. */
static weft_status use_nics(const trial_rank *me)
{
    char nics[WF_MESSAGE_BYTES] = "", no_gpu[sizeof(wf_net_traits){0}.no_gpu] = "";
    for (int turn = 0; turn < host->usable_count || !turn; turn++) {
        wf_gpu *gpu;
        wf_net_traits traits;
        WF_TRY(
            wf_gpu_open(host->usable_count ? WEFT_GPU(host->usable[turn]) : WEFT_GPU_NONE, &gpu));
        wf_net_wish wish = {.choice = me->argument, .gpu = gpu, .ranks = 1, .turn = turn};
        weft_status status = try_network(me, &wish, &traits);
        wf_gpu_release(gpu);
        WF_TRY(status);
        size_t used = strlen(nics);
        snprintf(nics + used, sizeof nics - used, "%s%s", used ? " " : "",
                 traits.name + (used ? strcspn(traits.name, ":") + 1 : 0));
        if (*traits.no_gpu)
            memcpy(no_gpu, traits.no_gpu, sizeof no_gpu);
    }
    if (!host->usable_count)
        trial_note("carried data over %s", nics);
    else
        trial_note("carried data over each GPU's NIC: %s; GPU memory %s%s", nics,
                   *no_gpu ? "passes through pinned buffers, as " : "is offered to the NIC",
                   no_gpu);
    return WEFT_OK;
}

weft_status probe_rdma(void)
{
    const char *choice = getenv("WEFT_NETWORK");
    if (strcmp(host->provider, "tcp") == 0)
        return wf_fail(WEFT_UNSUPPORTED, "libfabric finds no NIC for verbs, efa or cxi");
    if (choice && strncmp(choice, "tcp", 3) == 0)
        return wf_fail(WEFT_AGAIN, "WEFT_NETWORK chooses tcp");
    return trial_run(1, 1, use_nics, choice && *choice ? choice : host->provider);
}

static weft_status describe_nic(weft_team *team)
{
    weft_channels *channels;
    weft_paths paths = {0};
    trial_doing("trying the NIC");
    WF_TRY(weft_channels_create(team, NULL, &channels));
    WF_TRY(weft_channels_paths(channels, &paths));
    if (weft_team_rank(team) == 0)
        trial_note("carried data over %s%s", paths.nic,
                   weft_team_size(team) > 1 ? "; and over each other GPU's NIC" : "");
    return WEFT_OK;
}

/* Opening the route is a trial, from each rank's CPU and GPU. */
static weft_status open_mlx5(const trial_rank *me)
{
    weft_team *team;
    const weft_team_options options = {
        .gpu = *(const bool *)me->argument ? WEFT_GPU(host->usable[me->rank]) : WEFT_GPU_NONE,
        .timeout = me->patience,
        .mlx5 = WEFT_NEED_REQUIRED};
    WF_TRY(weft_team_join_id(&me->id, me->rank, me->size, &options, &team));
    weft_status status = describe_nic(team);
    trial_fail(status);
    weft_team_leave(team);
    return status;
}

weft_status probe_mlx5(void)
{
    const weft_route forced = wf_forced_route();
    const bool on_gpus = host->usable_count && host->kernels;
    if (forced && forced != WEFT_ROUTE_MLX5)
        return wf_fail(WEFT_AGAIN, "WEFT_ROUTE chooses %s", weft_route_name(forced));
    /* Without a NIC, there is no need to start the GPUs again. */
    weft_status status = trial_run(1, 1, open_mlx5, &(bool){false});
    if (status == WEFT_OK && on_gpus)
        status = trial_run(1, host->usable_count, open_mlx5, &on_gpus);
    const char *lead = "is required, but ", *reason = strstr(weft_last_error(), lead);
    return status != WEFT_OK && reason ? wf_fail(status, "%s", reason + strlen(lead)) : status;
}

static weft_status load_pmix(const trial_rank *me)
{
    (void)me;
    trial_doing("loading PMIx");
    if (wf_pmix_load() != WEFT_OK)
        return wf_fail(WEFT_UNSUPPORTED, "libpmix.so.2 is missing, or too old");
    trial_note("loaded, for teams under mpirun and srun");
    return WEFT_OK;
}

weft_status probe_pmix(void)
{
    return trial_run(1, 1, load_pmix, NULL);
}
