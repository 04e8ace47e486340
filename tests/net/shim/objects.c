/* Opening and closing, and addresses. An address holds a port on loopback, at its end. */
#include "inside.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

/* FI_OPT_CUDA_API_PERMITTED and FI_OPT_SHARED_MEMORY_PERMITTED, as of libfabric 1.19. */
#define CUDA_CALLS 10
#define SHARED_MEMORY 11

uint32_t shim_roll(rail *on, uint32_t sides)
{
    on->dice = on->dice * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(on->dice >> 33) % sides;
}

rail *shim_enter(rail *on)
{
    /* Relaxed, so that the thread sanitizer sees no order that the caller did not make. */
    DEMAND(!atomic_exchange_explicit(&on->busy, true, memory_order_relaxed),
           "one thread at a time uses a domain");
    return on;
}

void shim_leave(rail *const *on)
{
    atomic_store_explicit(&(*on)->busy, false, memory_order_relaxed);
}

#define CLOSE(object) (fi_close(&(object)->fid), (object) = NULL, 0)

static int close_endpoint(struct fid *face)
{
    ENTER(on, RAIL_OF(face, endpoint));
    for (const region *range = on->regions; range; range = range->next)
        DEMAND(!range->bound, "a region closes before the endpoint that it is bound to");
    int result = CLOSE(on->real.endpoint);
    shim_drop_all(on);
    return result;
}

static int bind_endpoint(struct fid *face, struct fid *other, uint64_t flags)
{
    rail *on = RAIL_OF(face, endpoint);
    DEMAND(!on->enabled && !(flags & FI_SELECTIVE_COMPLETION), "binding comes first, and is plain");
    return fi_ep_bind(on->real.endpoint,
                      other == &on->table.fid ? &on->real.table->fid : &on->real.queue->fid, flags);
}

static int enable_endpoint(struct fid *face, int command, void *argument)
{
    (void)argument;
    rail *on = RAIL_OF(face, endpoint);
    DEMAND(command == FI_ENABLE, "an endpoint can only be enabled");
    DEMAND(!on->may_share_memory, "efa must be kept out of /dev/shm");
    on->enabled = true;
    return fi_enable(on->real.endpoint);
}

static int set_option(struct fid *face, int level, int name, const void *value, size_t bytes)
{
    rail *on = RAIL_OF(face, endpoint);
    DEMAND(!on->enabled && level == FI_OPT_ENDPOINT, "options come before enabling");
    bool efa = on->is->address_format == FI_ADDR_EFA;
    if (name == FI_OPT_FI_HMEM_P2P && efa)
        return bytes == sizeof(int) && *(const int *)value == FI_HMEM_P2P_REQUIRED ? 0 : -FI_EINVAL;
    if (name != CUDA_CALLS && !(name == SHARED_MEMORY && efa))
        return -FI_ENOPROTOOPT;
    if (bytes != sizeof(bool))
        return -FI_EINVAL;
    if (name == CUDA_CALLS && shim_word("copies"))
        return -FI_EOPNOTSUPP;
    *(name == CUDA_CALLS ? &on->may_call_cuda : &on->may_share_memory) = *(const bool *)value;
    return 0;
}

static void write_address(const rail *on, const struct sockaddr_in *real, void *address,
                          size_t *bytes)
{
    DEMAND(*bytes >= on->is->address_bytes, "an address needs room");
    *bytes = on->is->address_bytes;
    memset(address, 0xa5, *bytes);
    memcpy((char *)address + *bytes - 2, &real->sin_port, 2);
}

static struct sockaddr_in read_address(const rail *on, const void *address)
{
    struct sockaddr_in real = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    DEMAND(*(const unsigned char *)address == 0xa5, "an address comes from fi_getname");
    memcpy(&real.sin_port, (const char *)address + on->is->address_bytes - 2, 2);
    return real;
}

static int get_name(struct fid *face, void *address, size_t *bytes)
{
    rail *on = RAIL_OF(face, endpoint);
    struct sockaddr_in real = {0};
    DEMAND(on->enabled, "an endpoint has no address until it is enabled");
    int result = fi_getname(&on->real.endpoint->fid, &real, &(size_t){sizeof real});
    write_address(on, &real, address, bytes);
    return result;
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **made,
                         void *context)
{
    static struct fi_ops basics = {sizeof basics, .close = close_endpoint, .bind = bind_endpoint,
                                   .control = enable_endpoint};
    static struct fi_ops_ep options = {sizeof options, .setopt = set_option};
    static struct fi_ops_cm names = {sizeof names, .getname = get_name};
    rail *on = RAIL_OF(domain, domain);
    on->endpoint = (struct fid_ep){.fid = {FI_CLASS_EP, context, &basics},
                                   .ops = &options,
                                   .cm = &names,
                                   .msg = &shim_message_calls,
                                   .rma = &shim_remote_calls};
    on->may_call_cuda = true;
    on->may_share_memory = info->addr_format == FI_ADDR_EFA;
    *made = &on->endpoint;
    return fi_endpoint(on->real.domain, on->real.info, &on->real.endpoint, NULL);
}

static int insert(struct fid_av *table, const void *address, size_t count, fi_addr_t *index,
                  uint64_t flags, void *context)
{
    ENTER(on, RAIL_OF(table, table));
    struct sockaddr_in real = read_address(on, address);
    DEMAND(count == 1, "addresses come one at a time");
    return fi_av_insert(on->real.table, &real, 1, index, flags, context);
}

static int look_up(struct fid_av *table, fi_addr_t index, void *address, size_t *bytes)
{
    ENTER(on, RAIL_OF(table, table));
    struct sockaddr_in real = {0};
    int result = fi_av_lookup(on->real.table, index, &real, &(size_t){sizeof real});
    write_address(on, &real, address, bytes);
    return result;
}

static const char *print(struct fid_av *table, const void *address, char *text, size_t *bytes)
{
    rail *on = RAIL_OF(table, table);
    *bytes = 1 + (size_t)snprintf(text, *bytes, "fi_addr_%s://%s-%u", on->is->name, on->is->name,
                                  ntohs(read_address(on, address).sin_port));
    return text;
}

static int close_other(struct fid *face)
{
    rail *on = face->fclass == FI_CLASS_AV   ? RAIL_OF(face, table)
               : face->fclass == FI_CLASS_CQ ? RAIL_OF(face, queue)
                                             : RAIL_OF(face, domain);
    DEMAND(!on->real.endpoint, "the endpoint closes before what it uses");
    if (face->fclass != FI_CLASS_DOMAIN)
        return face->fclass == FI_CLASS_AV ? CLOSE(on->real.table) : CLOSE(on->real.queue);
    DEMAND(!on->regions && !on->real.table && !on->real.queue, "a domain closes when it is empty");
    return CLOSE(on->real.domain);
}

static struct fi_ops closing = {sizeof closing, .close = close_other};

static int open_table(struct fid_domain *domain, struct fi_av_attr *attributes,
                      struct fid_av **made, void *context)
{
    static struct fi_ops_av calls = {sizeof calls, .insert = insert, .lookup = look_up,
                                     .straddr = print};
    rail *on = RAIL_OF(domain, domain);
    on->table = (struct fid_av){{FI_CLASS_AV, context, &closing}, &calls};
    *made = &on->table;
    return fi_av_open(on->real.domain, attributes, &on->real.table, NULL);
}

static int open_queue(struct fid_domain *domain, struct fi_cq_attr *attributes,
                      struct fid_cq **made, void *context)
{
    rail *on = RAIL_OF(domain, domain);
    DEMAND(attributes->format == FI_CQ_FORMAT_MSG && attributes->wait_obj == FI_WAIT_NONE,
           "a queue is polled, and gives lengths");
    on->queue = (struct fid_cq){{FI_CLASS_CQ, context, &closing}, &shim_queue_calls};
    on->queue_size = attributes->size;
    *made = &on->queue;
    return fi_cq_open(on->real.domain, attributes, &on->real.queue, NULL);
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **made,
                       void *context)
{
    static struct fi_ops_domain calls = {sizeof calls, .av_open = open_table, .cq_open = open_queue,
                                         .endpoint = open_endpoint};
    rail *on = RAIL_OF(fabric, fabric);
    on->domain =
        (struct fid_domain){{FI_CLASS_DOMAIN, context, &closing}, &calls, &shim_region_calls};
    on->hmem = info->caps & FI_HMEM;
    *made = &on->domain;
    return fi_domain(on->real.fabric, on->real.info, &on->real.domain, NULL);
}

static int close_fabric(struct fid *face)
{
    rail *on = RAIL_OF(face, fabric);
    DEMAND(!on->real.domain, "a fabric closes last");
    int result = CLOSE(on->real.fabric);
    fi_freeinfo(on->real.info);
    free(on);
    return result;
}

struct fid_fabric *shim_wrap(const persona *is, struct fi_info *info, struct fid_fabric *fabric)
{
    static struct fi_ops basics = {sizeof basics, .close = close_fabric};
    static struct fi_ops_fabric calls = {sizeof calls, .domain = open_domain};
    static const char *const faults[] = {"fail=send:", "fail=write:", "fail=read:"};
    rail *on = calloc(1, sizeof *on);
    DEMAND(on && getrandom(&on->dice, sizeof on->dice, 0) > 0, "memory");
    on->fabric = (struct fid_fabric){.fid = {FI_CLASS_FABRIC, NULL, &basics}, .ops = &calls};
    on->is = is;
    on->real.info = info;
    on->real.fabric = fabric;
    for (int kind = SEND; kind < RECEIVE; kind++) {
        const char *number = shim_word(faults[kind]);
        on->fail_from[kind] = number ? strtoull(number, NULL, 10) : UINT64_MAX;
    }
    return &on->fabric;
}
