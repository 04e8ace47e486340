/* Choosing a provider and its NICs. */
#include "base/text.h"
#include "net/fabric.h"
#include "net/near.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_NICS 64
#define NAME_BYTES 64

/* The best first. tcp has reliable endpoints of its own from 1.18 on; 1.16 and 1.17 have the same
 * code as `net`. Over ofi_rxm, it needs tens of MiB more. */
static const wf_provider providers[] = {
    {"cxi", "cxi", "cxi", "cxi", .own_keys = true, .copies = true},
    {"efa", "efa", "efa", "infiniband", .copies = true},
    {"verbs", "verbs;ofi_rxm", "verbs;ofi_rxm", "infiniband", .in_order = true},
    {"tcp", "tcp", "tcp", "net", .sockets = true, .in_order = true, .greets = true},
    {"tcp", "net", "tcp (net)", "net", .sockets = true, .in_order = true, .greets = true},
    {"tcp", "tcp;ofi_rxm", "tcp;ofi_rxm", "net", .sockets = true, .in_order = true},
};
#define PROVIDERS (sizeof providers / sizeof *providers)

typedef struct choice {
    char provider[NAME_BYTES];
    uint32_t count;
    char nics[WF_RAILS][NAME_BYTES];
} choice;

/* What a provider has: for each NIC, the entry that suits best. */
typedef struct offer {
    struct fi_info *all;
    size_t count;
    struct fi_info *infos[MOST_NICS];
    const char *nics[MOST_NICS];
} offer;

static weft_status parse(const char *text, choice *chosen)
{
    *chosen = (choice){0};
    const char *at = text + strcspn(text, ":");
    bool good = at - text < NAME_BYTES;
    snprintf(chosen->provider, NAME_BYTES, "%.*s", (int)(at - text), text);
    while (good && *at) {
        size_t length = strcspn(++at, ",");
        good = length && length < NAME_BYTES && chosen->count < WF_RAILS;
        if (good)
            memcpy(chosen->nics[chosen->count++], at, length);
        at += length;
    }
    return good ? WEFT_OK
                : wf_fail(WEFT_INVALID,
                          "the network `%.80s` is not PROVIDER, PROVIDER:NIC,NIC or :NIC,NIC, with "
                          "at most %d NICs",
                          text, WF_RAILS);
}

/* efa's domains are its NICs' names with a suffix. */
const char *wf_nic_name(const struct fi_info *info)
{
    if (info->nic && info->nic->device_attr && info->nic->device_attr->name)
        return info->nic->device_attr->name;
    return info->domain_attr->name ? info->domain_attr->name : "";
}

/* Null if it has nothing. `source` is an IP address to listen at, or null. */
static struct fi_info *ask(const wf_provider *provider, const char *source, bool gpu)
{
    struct fi_info *hints = wf_fi.dupinfo(NULL), *found = NULL;
    if (!hints)
        return NULL;
    hints->caps = FI_MSG | FI_RMA | (gpu ? FI_HMEM : 0);
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_ENDPOINT |
                                  (provider->own_keys ? 0 : FI_MR_PROV_KEY) |
                                  (gpu ? FI_MR_HMEM : 0);
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->control_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->fabric_attr->prov_name = strdup(provider->full_name);
    if (!hints->fabric_attr->prov_name ||
        wf_fi.getinfo(wf_fi.api, source, NULL, source ? FI_SOURCE : 0, hints, &found) != 0)
        found = NULL;
    wf_fi.freeinfo(hints);
    return found;
}

static bool is_usable(const wf_provider *provider, const struct fi_info *info)
{
    /* efa-direct, a second fabric of efa's, takes no message beyond one packet. */
    const char *fabric = info->fabric_attr->name;
    return strcmp(info->fabric_attr->prov_name, provider->full_name) == 0 &&
           !(fabric && strcmp(fabric, "efa-direct") == 0) &&
           info->ep_attr->max_msg_size >= WF_NET_BYTES &&
           info->domain_attr->mr_key_size <= sizeof(uint64_t);
}

/* Among the addresses of one NIC, larger is better. Every host must come to the same family. */
static int fitness(const struct fi_info *info, const wf_address *own)
{
    const void *ip;
    int family = info->addr_format == FI_SOCKADDR_IN    ? AF_INET
                 : info->addr_format == FI_SOCKADDR_IN6 ? AF_INET6
                                                        : 0;
    if (!family || !info->src_addr)
        return 1;
    if (family == AF_INET)
        ip = &((const struct sockaddr_in *)info->src_addr)->sin_addr;
    else
        ip = &((const struct sockaddr_in6 *)info->src_addr)->sin6_addr;
    if (family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL((const struct in6_addr *)ip))
        return 0;
    if (family != (own->family ? own->family : AF_INET))
        return 2;
    return memcmp(ip, own->ip, family == AF_INET ? 4 : 16) == 0 ? 4 : 3;
}

static size_t find(const offer *has, const char *nic)
{
    size_t i = 0;
    while (i < has->count && strcmp(has->nics[i], nic) != 0)
        i++;
    return i;
}

static void look(const wf_provider *provider, const wf_net_wish *wish, const char *source,
                 offer *has)
{
    *has = (offer){0};
    /* tcp would take GPU memory too, and copy it with calls that wait for kernels. */
    if (wish->gpu && !provider->sockets)
        has->all = ask(provider, source, true);
    if (!has->all)
        has->all = ask(provider, source, false);
    for (struct fi_info *info = has->all; info; info = info->next) {
        size_t i = find(has, wf_nic_name(info));
        if (!is_usable(provider, info) || i == MOST_NICS)
            continue;
        if (i == has->count ||
            fitness(info, &wish->address) > fitness(has->infos[i], &wish->address)) {
            has->infos[i] = info;
            has->nics[i] = wf_nic_name(info);
            has->count += i == has->count;
        }
    }
}

static void drop(offer *has)
{
    if (has->all)
        wf_fi.freeinfo(has->all);
}

static size_t nearest(const wf_provider *provider, const wf_net_wish *wish, const offer *has)
{
    char bus[32] = "";
    if (wish->gpu && wf_cu.DeviceGetPCIBusId(bus, sizeof bus, wish->gpu->device) != 0)
        *bus = 0;
    return wf_nearest_nic("/sys", bus, provider->devices, has->nics, has->count,
                          (size_t)wish->turn);
}

/* "efa:rdmap0,rdmap1 tcp:eth0,lo" */
static void list(char *text, size_t room)
{
    const char *listed = "";
    *text = 0;
    for (const wf_provider *p = providers; p < providers + PROVIDERS; p++) {
        if (strcmp(p->name, listed) == 0)
            continue;
        offer has;
        look(p, &(wf_net_wish){0}, NULL, &has);
        for (size_t i = 0; i < has.count; i++)
            wf_append(text, room, "%s%s%s%s", !i && *text ? " " : "", i ? "" : p->name,
                      i ? "," : ":", has.nics[i]);
        listed = has.count ? p->name : listed;
        drop(&has);
    }
}

weft_status wf_net_survey(wf_net_offers *offers)
{
    *offers = (wf_net_offers){0};
    WF_TRY(wf_fabric_enter());
    offers->major = FI_MAJOR(wf_fi.version());
    offers->minor = FI_MINOR(wf_fi.version());
    list(offers->choices, sizeof offers->choices);
    wf_fabric_leave();
    return WEFT_OK;
}

static bool is_one_host(const wf_address *address)
{
    if (address->family == AF_INET6)
        return memcmp(address->ip, &in6addr_loopback, sizeof address->ip) == 0;
    return !address->family || address->ip[0] == 127;
}

static bool is_meant(const wf_provider *provider, const wf_net_wish *wish, const choice *chosen)
{
    if (*chosen->provider)
        return strcmp(chosen->provider, provider->name) == 0 ||
               strcmp(chosen->provider, provider->full_name) == 0;
    /* An RDMA endpoint is open to the whole fabric. */
    return chosen->count || provider->sockets || !is_one_host(&wish->address);
}

/* No rails if the provider does not fit. */
static wf_net_plan draw_up(const wf_provider *provider, const wf_net_wish *wish,
                           const choice *chosen, offer *has)
{
    char source[INET6_ADDRSTRLEN] = "127.0.0.1";
    if (wish->address.family)
        inet_ntop(wish->address.family, wish->address.ip, source, sizeof source);
    look(provider, wish, provider->sockets && !chosen->count ? source : NULL, has);
    wf_net_plan plan = {.provider = provider};
    if (!chosen->count && has->count)
        plan.infos[plan.rails++] = has->infos[nearest(provider, wish, has)];
    while (plan.rails < chosen->count) {
        size_t i = find(has, chosen->nics[plan.rails]);
        if (i == has->count)
            return (wf_net_plan){0};
        plan.infos[plan.rails++] = has->infos[i];
    }
    return plan;
}

weft_status wf_plan_each(const wf_net_wish *wish,
                         weft_status (*attempt)(const wf_net_plan *, void *), void *argument)
{
    choice chosen;
    const char *text = wish->choice ? wish->choice : "", *failed = "";
    WF_TRY(parse(text, &chosen));
    weft_status status = WEFT_UNSUPPORTED;
    for (const wf_provider *p = providers; p < providers + PROVIDERS && status != WEFT_OK; p++) {
        /* A second flavour would fail in the same way, or differ from the other ranks'. */
        if (!is_meant(p, wish, &chosen) || strcmp(p->name, failed) == 0)
            continue;
        offer has;
        wf_net_plan plan = draw_up(p, wish, &chosen, &has);
        if (plan.rails && (status = attempt(&plan, argument)) != WEFT_OK) {
            failed = p->name;
            wf_say("the network %s:%s does not open: %s", p->name, wf_nic_name(plan.infos[0]),
                   weft_last_error());
            wf_log(WF_LOG_INFO, "%s", weft_last_error());
        }
        drop(&has);
    }
    if (status == WEFT_OK || *failed)
        return status;
    char there[200];
    list(there, sizeof there);
    if (!*there)
        return wf_fail(WEFT_UNSUPPORTED, "libfabric offers none of tcp, verbs, efa and cxi; check "
                                         "FI_PROVIDER, and that an interface is up");
    return wf_fail(WEFT_UNSUPPORTED, "this host has no network `%.80s`; choose from %s",
                   *text ? text : "tcp", there);
}
