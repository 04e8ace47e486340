/* Bare libfabric between two processes over loopback TCP, both polling, with the data checked.
 *
 *   fabric latency     one way, for 8 bytes and a notice of them: the better of two ways
 *   fabric bandwidth   of 1 MiB writes: the best of several depths
 */
#include "pair.h"

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <sched.h>
#include <string.h>

#define BYTES ((size_t)1 << 20)
#define WORDS (BYTES / 8)
#define BATCH 8
#define SAMPLES 1024
#define WRITES 256
#define RUNS 5
#define RECEIVES 16

typedef struct card {
    char address[128];
    uint64_t start, key;
} card;

static struct fid_ep *endpoint;
static struct fid_cq *queue;
static fi_addr_t partner;
static card theirs;
static _Alignas(4096) uint64_t source[WORDS], target[WORDS];
static uint64_t inboxes[RECEIVES], message;
static uint64_t arrivals, completions, empty_polls;

static void check(ssize_t result, const char *call)
{
    if (result < 0)
        fprintf(stderr, "%s: %s\n", call, fi_strerror((int)-result));
    need(result >= 0, "libfabric failed");
}

#define CHECK(call) check(call, #call)
#define RETRY(call)                             \
    do {                                        \
        ssize_t result;                         \
        while ((result = (call)) == -FI_EAGAIN) \
            progress();                         \
        check(result, #call);                   \
    } while (0)

static void post_receive(uint64_t *inbox)
{
    CHECK(fi_recv(endpoint, inbox, 8, NULL, FI_ADDR_UNSPEC, inbox));
}

static void progress(void)
{
    struct fi_cq_data_entry entries[16];
    ssize_t count = fi_cq_read(queue, entries, 16);
    if (count != -FI_EAGAIN)
        check(count, "fi_cq_read");
    /* Only after far longer than a hand-off: the partner may be waiting for this core. */
    empty_polls = count > 0 ? 0 : empty_polls + 1;
    if (empty_polls > 256)
        sched_yield();
    for (ssize_t i = 0; i < count; i++) {
        if (entries[i].flags & FI_REMOTE_CQ_DATA) {
            arrivals++;
        } else if (entries[i].flags & FI_RECV) {
            message = *(uint64_t *)entries[i].op_context;
            arrivals++;
            post_receive(entries[i].op_context);
        } else {
            completions++;
        }
    }
}

static void await_arrival(void)
{
    while (!arrivals)
        progress();
    arrivals--;
}

/* The same flavours of TCP as Weft's, in the same order. */
static struct fi_info *choose(void)
{
    static const char *const flavours[] = {"tcp", "net", "tcp;ofi_rxm"};
    struct fi_info *hints = fi_allocinfo(), *found = NULL;
    need(hints, "out of memory");
    hints->caps = FI_MSG | FI_RMA;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAW;
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->control_progress = hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    for (size_t i = 0; i < 3 && !found; i++) {
        free(hints->fabric_attr->prov_name);
        hints->fabric_attr->prov_name = strdup(flavours[i]);
        if (fi_getinfo(FI_VERSION(1, 9), "127.0.0.1", NULL, FI_SOURCE, hints, &found) != 0)
            found = NULL;
        while (found && strcmp(found->fabric_attr->prov_name, flavours[i]) != 0)
            found = found->next;
    }
    fi_freeinfo(hints);
    need(found, "libfabric has no TCP provider");
    return found;
}

static void connect_pair(struct fi_info *info)
{
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *addresses;
    struct fid_mr *range;
    card mine = {.start = info->domain_attr->mr_mode & FI_MR_VIRT_ADDR ? (uint64_t)target : 0};
    size_t length = sizeof mine.address;
    CHECK(fi_fabric(info->fabric_attr, &fabric, NULL));
    CHECK(fi_domain(fabric, info, &domain, NULL));
    CHECK(fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &addresses, NULL));
    CHECK(fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_DATA}, &queue, NULL));
    CHECK(fi_endpoint(domain, info, &endpoint, NULL));
    CHECK(fi_ep_bind(endpoint, &addresses->fid, 0));
    CHECK(fi_ep_bind(endpoint, &queue->fid, FI_TRANSMIT | FI_RECV));
    CHECK(fi_enable(endpoint));
    CHECK(fi_mr_reg(domain, target, BYTES, FI_REMOTE_WRITE, 0, 1, 0, &range, NULL));
    CHECK(fi_getname(&endpoint->fid, mine.address, &length));
    mine.key = fi_mr_key(range);
    for (int i = 0; i < RECEIVES; i++)
        post_receive(&inboxes[i]);
    pair_swap(&mine, &theirs, sizeof mine);
    need(fi_av_insert(addresses, theirs.address, 1, &partner, 0, NULL) == 1, "a bad address");
}

static void send_word(uint64_t word)
{
    RETRY(fi_inject(endpoint, &word, 8, partner));
}

/* As a write with completion data, or as a message that the receiver copies into place. */
static double latency(bool writes)
{
    double samples[SAMPLES], before = 0;
    for (uint64_t sample = 0, round = 0; sample <= SAMPLES; sample++) {
        for (; round < (sample + 1) * BATCH * 2; round++) {
            uint64_t word = pattern(writes, round), place = round % WORDS;
            if ((int)(round % 2) != me) {
                await_arrival();
                target[place] = writes ? target[place] : message;
                need(target[place] == word, "a put's data is wrong");
            } else if (writes) {
                RETRY(fi_inject_writedata(endpoint, &word, 8, 1, partner, theirs.start + place * 8,
                                          theirs.key));
            } else {
                send_word(word);
            }
        }
        double now = microseconds_now();
        if (sample)
            samples[sample - 1] = (now - before) / (2 * BATCH);
        before = now;
    }
    return median(samples, SAMPLES);
}

/* A message follows the writes, and its answer shows that they have landed. */
static double write_all(uint64_t depth)
{
    double start = microseconds_now();
    completions = 0;
    for (uint64_t posted = 0; posted < WRITES; posted++) {
        while (posted - completions >= depth)
            progress();
        RETRY(fi_write(endpoint, source, BYTES, NULL, partner, theirs.start, theirs.key, source));
    }
    send_word(0);
    await_arrival();
    while (completions < WRITES)
        progress();
    return (double)(WRITES * BYTES) / (microseconds_now() - start) / 1e3;
}

static double bandwidth(uint64_t depth)
{
    double samples[RUNS] = {0};
    for (uint64_t run = 0; run < RUNS; run++) {
        for (size_t i = 0; i < WORDS; i++)
            source[i] = pattern(depth * RUNS + run, i);
        pair_meet();
        if (me == 0) {
            samples[run] = write_all(depth);
        } else {
            await_arrival();
            send_word(0);
            need(memcmp(source, target, BYTES) == 0, "a write's data is wrong");
        }
    }
    return median(samples, RUNS);
}

int main(int argc, char **argv)
{
    bool small = argc == 2 && strcmp(argv[1], "latency") == 0;
    need(small || (argc == 2 && strcmp(argv[1], "bandwidth") == 0),
         "usage: fabric latency | bandwidth");
    pair_start();
    /* Ends a rank that polls for a partner which has failed. */
    alarm(60);
    struct fi_info *info = choose();
    connect_pair(info);
    double best = small ? latency(true) : 0, other = small ? latency(false) : 0;
    best = other < best ? other : best;
    for (uint64_t depth = 1; !small && depth <= 64; depth *= 8) {
        other = bandwidth(depth);
        best = other > best ? other : best;
    }
    pair_meet();
    if (me == 0)
        printf("figure %.4f\nwith libfabric %u.%u, %s\n", best, FI_MAJOR(fi_version()),
               FI_MINOR(fi_version()), info->fabric_attr->prov_name);
    return pair_end();
}
