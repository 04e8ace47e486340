/* Opening and closing endpoints, and their peers' addresses. */
#include "net/fabric.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A line more than a message, so that the buffers' starts do not share a set of the cache. */
#define STRIDE (WF_NET_BYTES + 64)

/* FI_OPT_FI_HMEM_P2P, FI_OPT_CUDA_API_PERMITTED, FI_OPT_SHARED_MEMORY_PERMITTED and
 * FI_HMEM_P2P_REQUIRED, which older headers lack. */
enum {
    OPTION_PEER_TO_PEER = 8,
    OPTION_CUDA_CALLS = 10,
    OPTION_SHARED_MEMORY = 11,
    PEER_TO_PEER_REQUIRED = 1
};

static int forbid(const wf_rail *rail, int option)
{
    bool permitted = false;
    return fi_setopt(&rail->endpoint->fid, FI_OPT_ENDPOINT, option, &permitted, sizeof permitted);
}

/* Null if the NIC moves GPU memory by itself. A copy through CUDA could wait for the very kernel
 * that waits for the data. */
static const char *why_no_gpu(const wf_provider *provider, const wf_rail *rail)
{
    if (provider->sockets)
        return "has no RDMA";
    if (!(rail->info->caps & FI_HMEM))
        return wf_cu.amd ? "does not take GPU memory; it needs a libfabric built with ROCr"
                         : "does not take GPU memory; it needs a libfabric built with CUDA, and "
                           "nvidia-peermem or DMA-BUF";
    if (!provider->copies)
        return NULL;
    int required = PEER_TO_PEER_REQUIRED;
    int result = fi_setopt(&rail->endpoint->fid, FI_OPT_ENDPOINT, OPTION_PEER_TO_PEER, &required,
                           sizeof required);
    if ((result && result != -FI_ENOPROTOOPT) || forbid(rail, OPTION_CUDA_CALLS))
        return "would copy GPU memory through CUDA; it needs libfabric 1.18 or later, GPUDirect "
               "RDMA and GDRCopy";
    return NULL;
}

static weft_status open_endpoint(wf_net *net, wf_rail *rail)
{
    struct fi_av_attr table = {.type = FI_AV_TABLE, .count = (size_t)net->ranks};
    struct fi_cq_attr queue = {
        .size = 2 * WF_TRANSFERS, .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_NONE};
    WF_TRY(
        wf_fabric_status("fi_fabric", wf_fi.fabric(rail->info->fabric_attr, &rail->fabric, NULL)));
    WF_TRY(WF_FI(domain, rail->fabric, rail->info, &rail->domain, NULL));
    WF_TRY(WF_FI(av_open, rail->domain, &table, &rail->addresses, NULL));
    WF_TRY(WF_FI(cq_open, rail->domain, &queue, &rail->queue, NULL));
    WF_TRY(WF_FI(endpoint, rail->domain, rail->info, &rail->endpoint, NULL));
    WF_TRY(WF_FI(ep_bind, rail->endpoint, &rail->addresses->fid, 0));
    WF_TRY(WF_FI(ep_bind, rail->endpoint, &rail->queue->fid, FI_TRANSMIT | FI_RECV));
    /* efa would reach the ranks of its own host through files in /dev/shm. Others refuse this. */
    if (net->provider->copies)
        forbid(rail, OPTION_SHARED_MEMORY);
    const char *why = why_no_gpu(net->provider, rail);
    if (why)
        snprintf(net->traits.no_gpu, sizeof net->traits.no_gpu, "libfabric's %s %s",
                 net->provider->name, why);
    return WF_FI(enable, rail->endpoint);
}

static weft_status stock(const wf_net *net, wf_rail *rail)
{
    rail->peers = malloc((size_t)net->ranks * sizeof *rail->peers);
    rail->greetings = malloc((size_t)net->ranks);
    rail->slots = calloc(WF_RECEIVES + WF_TRANSFERS, sizeof *rail->slots);
    void *buffers = mmap(NULL, WF_RECEIVES * STRIDE, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    rail->buffers = buffers == MAP_FAILED ? NULL : buffers;
    if (!rail->peers || !rail->greetings || !rail->slots || !rail->buffers)
        return wf_no_memory();
    /* Small messages touch one page of each buffer. */
    madvise(buffers, WF_RECEIVES * STRIDE, MADV_NOHUGEPAGE);
    for (int rank = 0; rank < net->ranks; rank++)
        rail->peers[rank] = FI_ADDR_NOTAVAIL;
    memset(rail->greetings, net->provider->greets ? WF_UNGREETED : WF_GREETED, (size_t)net->ranks);
    for (size_t i = 0; i < WF_RECEIVES + WF_TRANSFERS; i++) {
        wf_slot *slot = &rail->slots[i], **list = i < WF_RECEIVES ? &rail->unposted : &rail->spare;
        *slot =
            (wf_slot){.next = *list, .buffer = i < WF_RECEIVES ? rail->buffers + i * STRIDE : NULL};
        *list = slot;
    }
    WF_TRY(wf_rail_register(rail, rail->buffers, WF_RECEIVES * STRIDE, NULL, false,
                            &rail->buffers_region));
    rail->buffers_descriptor = rail->buffers_region ? fi_mr_desc(rail->buffers_region) : NULL;
    ssize_t result = wf_rail_post(rail);
    return wf_fabric_status("fi_recv", result == -FI_EAGAIN ? 0 : result);
}

/* Counts the process's sockets at the rail's address and port, and shows each to `visit`. */
static int each_socket(const wf_rail *rail, void (*visit)(int fd, int *kept), int *kept)
{
    int count = 0;
    DIR *files = opendir("/proc/self/fd");
    for (const struct dirent *file; files && (file = readdir(files));) {
        struct sockaddr_in6 at = {0};
        int fd = (int)strtol(file->d_name, NULL, 10);
        if (*file->d_name == '.' ||
            getsockname(fd, (struct sockaddr *)&at, &(socklen_t){sizeof at}) != 0 ||
            memcmp(&at, &rail->listens_at, sizeof at) != 0)
            continue;
        count++;
        if (visit)
            visit(fd, kept);
    }
    if (files)
        closedir(files);
    return count;
}

static void keep_listener(int fd, int *kept)
{
    int listens = 0;
    if (*kept < 0 &&
        getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens}) == 0 &&
        listens)
        *kept = fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): it is a visitor. */
static void close_unless_kept(int fd, int *kept)
{
    if (fd != *kept)
        close(fd);
}

static weft_status add_rail(wf_net *net, const struct fi_info *info, wf_net_card *card)
{
    uint32_t index = net->rail_count++;
    wf_rail *rail = &net->rails[index];
    if (!(rail->info = wf_fi.dupinfo(info)))
        return wf_no_memory();
    WF_TRY(open_endpoint(net, rail));
    WF_TRY(stock(net, rail));
    size_t length = sizeof card->addresses[index];
    WF_TRY(WF_FI(getname, &rail->endpoint->fid, card->addresses[index], &length));
    if (net->provider->sockets && length <= sizeof rail->listens_at) {
        memcpy(&rail->listens_at, card->addresses[index], length);
        rail->owns_port = each_socket(rail, NULL, NULL) == 1;
    }
    /* An injected message fails with no word of whose it was. tcp does not learn that of any. */
    rail->inject_below = net->provider->sockets ? info->tx_attr->inject_size + 1 : 0;

    wf_net_traits *traits = &net->traits;
    size_t used = strlen(traits->name);
    snprintf(traits->name + used, sizeof traits->name - used, "%s%s", index ? "," : ":",
             wf_nic_name(info));
    if (info->ep_attr->max_msg_size < traits->most_bytes)
        traits->most_bytes = info->ep_attr->max_msg_size / WF_NET_BYTES * WF_NET_BYTES;
    traits->sends_after_writes &=
        (info->tx_attr->msg_order & info->rx_attr->msg_order & FI_ORDER_SAW) != 0;
    return WEFT_OK;
}

typedef struct opening {
    int ranks;
    wf_net **net;
    wf_net_card *card;
} opening;

static weft_status follow(const wf_net_plan *plan, void *argument)
{
    const opening *out = argument;
    wf_net *net = calloc(1, sizeof *net);
    if (!net)
        return wf_no_memory();
    net->ranks = out->ranks;
    net->provider = plan->provider;
    /* Some providers state no limit, and count in 32 bits. */
    net->traits.most_bytes = (size_t)1 << 30;
    net->traits.pins = !plan->provider->sockets;
    net->traits.sends_after_writes = plan->provider->in_order;
    snprintf(net->traits.name, sizeof net->traits.name, "%s", plan->provider->name);
    memset(out->card, 0, sizeof *out->card);
    snprintf(out->card->provider, sizeof out->card->provider, "%s", plan->provider->protocol);
    out->card->rails = plan->rails;
    out->card->format = plan->infos[0]->addr_format;

    weft_status status = WEFT_OK;
    for (uint32_t i = 0; i < plan->rails && status == WEFT_OK; i++)
        status = add_rail(net, plan->infos[i], out->card);
    if (status == WEFT_OK)
        *out->net = net;
    else
        wf_net_close(net);
    return status;
}

weft_status wf_net_open(const wf_net_wish *wish, wf_net **net, wf_net_card *card)
{
    *net = NULL;
    /* A provider tries GPU memory as it starts, on whichever GPU is current. */
    wf_scope scope;
    WF_TRY(wf_gpu_enter(wish->gpu, &scope));
    weft_status status = wf_fabric_enter();
    if (status == WEFT_OK) {
        status = wf_plan_each(wish, follow, &(opening){wish->ranks, net, card});
        wf_fabric_leave();
    }
    wf_gpu_leave(&scope);
    return status;
}

static void close_rail(wf_rail *rail)
{
    WF_FI_CLOSE(rail->buffers_region);
    WF_FI_CLOSE(rail->endpoint);
    WF_FI_CLOSE(rail->queue);
    WF_FI_CLOSE(rail->addresses);
    WF_FI_CLOSE(rail->domain);
    WF_FI_CLOSE(rail->fabric);
    if (rail->info)
        wf_fi.freeinfo(rail->info);
    if (rail->buffers)
        munmap(rail->buffers, WF_RECEIVES * STRIDE);
    free(rail->slots);
    free(rail->greetings);
    free(rail->peers);
}

void wf_net_close(wf_net *net)
{
    if (!net)
        return;
    /* tcp forgets a socket that it has accepted and not yet read a request from. A copy of the
     * listener keeps others off the port, so whatever is left there afterwards is such a socket. */
    int listeners[WF_RAILS];
    for (uint32_t i = 0; i < WF_RAILS; i++) {
        listeners[i] = -1;
        if (net->rails[i].owns_port)
            each_socket(&net->rails[i], keep_listener, &listeners[i]);
    }
    /* An endpoint goes before the ranges that it may be using, unless they are bound to it. */
    for (wf_rail *rail = net->rails; rail < net->rails + net->rail_count; rail++)
        if (rail->endpoint && !(rail->info->domain_attr->mr_mode & FI_MR_ENDPOINT))
            WF_FI_CLOSE(rail->endpoint);
    while (net->ranges)
        wf_net_forget(net, net->ranges);
    for (uint32_t i = 0; i < net->rail_count; i++) {
        close_rail(&net->rails[i]);
        if (listeners[i] >= 0) {
            each_socket(&net->rails[i], close_unless_kept, &listeners[i]);
            close(listeners[i]);
        }
    }
    free(net);
}

const wf_net_traits *wf_net_traits_of(const wf_net *net)
{
    return &net->traits;
}

weft_status wf_net_meet(wf_net *net, int rank, const wf_net_card *card)
{
    if (rank < 0 || rank >= net->ranks || !card->rails || card->rails > WF_RAILS)
        return wf_fail(WEFT_INVALID, "rank %d gave no valid network address", rank);
    if (strncmp(card->provider, net->provider->protocol, sizeof card->provider) != 0)
        return wf_fail(WEFT_MISMATCH,
                       "rank %d uses libfabric's %.24s, and this one %s; give all the same "
                       "WEFT_NETWORK",
                       rank, card->provider, net->provider->protocol);
    if (card->format != net->rails[0].info->addr_format)
        return wf_fail(WEFT_MISMATCH,
                       "rank %d has another kind of network address than this one; use IPv4 on "
                       "all, or IPv6",
                       rank);
    for (uint32_t i = 0; i < net->rail_count && i < card->rails; i++) {
        wf_rail *rail = &net->rails[i];
        if (fi_av_insert(rail->addresses, card->addresses[i], 1, &rail->peers[rank], 0, NULL) != 1)
            return wf_fail(WEFT_SYSTEM_ERROR, "%s does not take the address of rank %d",
                           net->traits.name, rank);
    }
    return WEFT_OK;
}

wf_address_text wf_net_where(const wf_net *net, int rank)
{
    const wf_rail *rail = &net->rails[0];
    wf_address_text where = {"an unknown address"};
    uint64_t address[16] = {0};
    char text[160] = "";
    size_t length = sizeof address, room = sizeof text - 1;
    if (rank < 0 || rank >= net->ranks || rail->peers[rank] == FI_ADDR_NOTAVAIL ||
        fi_av_lookup(rail->addresses, rail->peers[rank], address, &length) != 0 ||
        !fi_av_straddr(rail->addresses, address, text, &room))
        return where;
    const char *scheme = strstr(text, "://");
    snprintf(where.text, sizeof where.text, "%.63s", scheme ? scheme + 3 : text);
    return where;
}
