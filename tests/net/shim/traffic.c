/* Transfers, which wait here for a while before tcp gets them, and again before they complete. */
#include "inside.h"

#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <time.h>

/* No wait outlasts this, so that a caller who naps between polls is not slow. */
#define LONGEST_NANOSECONDS 300000
#define SCRIBBLE 0x5c

typedef struct operation {
    struct operation *next;
    verb kind;
    void *context;
    char *local;
    size_t bytes;
    const region *range;
    fi_addr_t peer;
    uint64_t remote, key;
    size_t unsent;    /* a write leaves in two halves, the later one first */
    int held, flying; /* parts that tcp has yet to get, and to finish */
    int error;
    uint32_t polls; /* to wait for */
    uint64_t until;
} operation;

static atomic_ullong gpu_transfers;

uint64_t shim_gpu_transfers(void)
{
    return atomic_load_explicit(&gpu_transfers, memory_order_relaxed);
}

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* Most wait little, and so overtake the few that wait long. */
static void delay(rail *on, operation *op)
{
    op->polls = shim_roll(on, shim_roll(on, 4) ? 3 : 40);
    op->until = now() + LONGEST_NANOSECONDS;
}

static bool is_due(operation *op, uint64_t time)
{
    op->polls = op->polls && time < op->until ? op->polls - 1 : 0;
    return !op->polls;
}

static const region *check_memory(const rail *on, const operation *op, const void *descriptor)
{
    static const uint64_t access[] = {FI_SEND, FI_WRITE, FI_READ, FI_RECV};
    if (!descriptor && !(on->is->mr_mode & FI_MR_LOCAL))
        return NULL;
    const region *range = on->regions;
    while (range && range != descriptor)
        range = range->next;
    DEMAND(range && range->enabled, "local memory needs a descriptor of the same domain");
    uintptr_t offset = (uintptr_t)op->local - range->base;
    DEMAND(offset <= range->bytes && op->bytes <= range->bytes - offset &&
               (range->access & access[op->kind]),
           "local memory lies in its region, which allows the access");
    return range;
}

static ssize_t post(struct fid_ep *endpoint, operation wish, const void *descriptor)
{
    ENTER(on, RAIL_OF(endpoint, endpoint));
    DEMAND(on->enabled && wish.context, "an operation needs an enabled endpoint and a context");
    DEMAND(wish.bytes <= on->is->most_bytes, "no transfer exceeds max_msg_size");
    DEMAND(wish.key <= UINT32_MAX, "a key has 32 bits");
    DEMAND(on->under_way < on->queue_size, "the completion queue has room for all under way");
    wish.range = check_memory(on, &wish, descriptor);
    if (wish.range && wish.range->copy)
        wish.local = wish.range->copy + ((uintptr_t)wish.local - wish.range->base);
    bool transfer = wish.kind != RECEIVE;
    if ((transfer && on->transfers == on->is->queue) || !shim_roll(on, 16))
        return -FI_EAGAIN;
    for (const operation *op = on->operations; op; op = op->next)
        DEMAND(op->context != wish.context, "a context serves one operation at a time");

    operation *op = malloc(sizeof *op);
    DEMAND(op, "memory");
    *op = wish;
    op->next = on->operations;
    op->unsent = op->bytes;
    op->held = op->kind == WRITE && op->bytes > 1 ? 2 : 1;
    if (transfer && ++on->counts[op->kind] >= on->fail_from[op->kind])
        op->error = FI_EHOSTUNREACH;
    if (transfer)
        delay(on, op);
    if (op->range && op->range->held)
        atomic_fetch_add_explicit(&gpu_transfers, 1, memory_order_relaxed);
    if (on->is->mode & FI_CONTEXT2)
        memset(op->context, SCRIBBLE, sizeof(struct fi_context2));
    on->operations = op;
    on->under_way++;
    on->transfers += transfer;
    return 0;
}

static ssize_t receive(struct fid_ep *endpoint, void *buffer, size_t bytes, void *descriptor,
                       fi_addr_t peer, void *context)
{
    operation op = {NULL, RECEIVE, context, buffer, bytes, .peer = peer};
    return post(endpoint, op, descriptor);
}

static ssize_t send_message(struct fid_ep *endpoint, const void *buffer, size_t bytes,
                            void *descriptor, fi_addr_t peer, void *context)
{
    operation op = {NULL, SEND, context, (char *)buffer, bytes, .peer = peer};
    return post(endpoint, op, descriptor);
}

static ssize_t reach(struct fid_ep *endpoint, const struct fi_msg_rma *message, verb kind)
{
    DEMAND(message->iov_count == 1 && message->rma_iov_count == 1 &&
               message->msg_iov->iov_len == message->rma_iov->len,
           "a transfer has one range at each end, of the same size");
    operation op = {.kind = kind,
                    .context = message->context,
                    .local = message->msg_iov->iov_base,
                    .bytes = message->msg_iov->iov_len,
                    .peer = message->addr,
                    .remote = message->rma_iov->addr,
                    .key = message->rma_iov->key};
    return post(endpoint, op, message->desc ? *message->desc : NULL);
}

static ssize_t write_remote(struct fid_ep *endpoint, const struct fi_msg_rma *message,
                            uint64_t flags)
{
    DEMAND(flags & FI_DELIVERY_COMPLETE, "without delivery, a write's completion shows nothing");
    return reach(endpoint, message, WRITE);
}

static ssize_t read_remote(struct fid_ep *endpoint, const struct fi_msg_rma *message,
                           uint64_t flags)
{
    DEMAND(!(flags & (FI_FENCE | FI_INJECT)), "a read is neither fenced nor injected");
    return reach(endpoint, message, READ);
}

static void hand_over(rail *on, operation *op)
{
    struct fid_ep *real = on->real.endpoint;
    size_t start = op->held == 2 ? op->bytes / 2 : 0;
    struct iovec here = {op->local + start, op->unsent - start};
    struct fi_rma_iov there = {op->remote + start, here.iov_len, op->key};
    struct fi_msg_rma message = {&here, NULL, 1, op->peer, &there, 1, op, 0};
    ssize_t result = op->kind == RECEIVE ? fi_recv(real, op->local, op->bytes, NULL, op->peer, op)
                     : op->kind == SEND  ? fi_send(real, op->local, op->bytes, NULL, op->peer, op)
                     : op->kind == READ
                         ? fi_readmsg(real, &message, FI_COMPLETION)
                         : fi_writemsg(real, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE);
    if (result == -FI_EAGAIN)
        return;
    op->error = (int)-result;
    op->flying += !result;
    op->unsent = start;
    op->held--;
    delay(on, op);
}

static void collect(rail *on)
{
    for (;;) {
        struct fi_cq_msg_entry entry;
        struct fi_cq_err_entry failure = {0};
        ssize_t got = fi_cq_read(on->real.queue, &entry, 1);
        if (got != 1 && (got != -FI_EAVAIL || fi_cq_readerr(on->real.queue, &failure, 0) != 1))
            return;
        operation *op = got == 1 ? entry.op_context : failure.op_context;
        if (!op)
            continue;
        op->flying--;
        op->error = op->error ? op->error : failure.err;
        op->bytes = op->kind == RECEIVE && got == 1 ? entry.len : op->bytes;
        delay(on, op);
    }
}

static bool has_ended(const operation *op)
{
    return !op->flying && (!op->held || op->error) && !op->polls;
}

static void *retire(rail *on, operation **link)
{
    operation *op = *link;
    void *context = op->context;
    for (size_t i = 0; (on->is->mode & FI_CONTEXT2) && i < sizeof(struct fi_context2); i++)
        DEMAND(((unsigned char *)context)[i] == SCRIBBLE, "a context is the provider's meanwhile");
    on->under_way--;
    on->transfers -= op->kind != RECEIVE;
    *link = op->next;
    free(op);
    return context;
}

static ssize_t read_queue(struct fid_cq *queue, void *buffer, size_t room)
{
    ENTER(on, RAIL_OF(queue, queue));
    uint64_t time = now();
    shim_load_copies(on);
    for (operation *op = on->operations; op; op = op->next)
        if (is_due(op, time) && op->held && !op->error)
            hand_over(on, op);
    collect(on);
    shim_store_copies(on);

    struct fi_cq_msg_entry *entries = buffer;
    size_t count = 0;
    for (operation **link = &on->operations; *link && count < room;) {
        if (!has_ended(*link)) {
            link = &(*link)->next;
        } else if ((*link)->error) {
            return count ? (ssize_t)count : -FI_EAVAIL;
        } else {
            /* Only a receive has a length. */
            entries[count].len = (*link)->kind == RECEIVE ? (*link)->bytes : SIZE_MAX;
            entries[count++].op_context = retire(on, link);
        }
    }
    return count ? (ssize_t)count : -FI_EAGAIN;
}

static ssize_t read_error(struct fid_cq *queue, struct fi_cq_err_entry *entry, uint64_t flags)
{
    ENTER(on, RAIL_OF(queue, queue));
    DEMAND(!flags && !entry->err_data_size, "an error's entry starts out as zeros");
    for (operation **link = &on->operations; *link; link = &(*link)->next) {
        if (has_ended(*link) && (*link)->error) {
            entry->err = entry->prov_errno = (*link)->error;
            entry->op_context = retire(on, link);
            return 1;
        }
    }
    return -FI_EAGAIN;
}

void shim_cancel(rail *on, const region *closed)
{
    for (operation *op = on->operations; op; op = op->next) {
        if (op->range != closed)
            continue;
        DEMAND(op->kind != RECEIVE, "a region stays while a receive is posted in it");
        op->range = NULL;
        op->error = op->held ? FI_ECANCELED : op->error;
    }
}

void shim_drop_all(rail *on)
{
    while (on->operations)
        retire(on, &on->operations);
}

struct fi_ops_msg shim_message_calls = {sizeof shim_message_calls, .recv = receive,
                                        .send = send_message};
struct fi_ops_rma shim_remote_calls = {sizeof shim_remote_calls, .readmsg = read_remote,
                                       .writemsg = write_remote};
struct fi_ops_cq shim_queue_calls = {sizeof shim_queue_calls, .read = read_queue,
                                     .readerr = read_error};
