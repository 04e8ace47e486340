/* Every public collective call. Compiled by each compiler, and never run. */
#include <weft/collectives.h>

#if defined(__CUDACC__) || defined(__HIP__)
#define KERNEL extern "C" __global__ void
#else
#define KERNEL void
#endif

typedef struct job {
    weft_strand strand;
    weft_router router;
    weft_view window;
    weft_norm norm;
    weft_shares shares;
    weft_arrivals arrivals;
    void *to;
    const void *from;
    uint64_t count;
    weft_type type;
    weft_reduction op;
    uint32_t *out;
} job;

KERNEL normalize(job j)
{
    weft_strand strand = weft_strand_at(j.strand, weft_block_index() % weft_strand_count(j.strand));
    *j.out = weft_all_reduce_norm(weft_block(), weft_strand_with(strand, j.window, j.window),
                                  j.norm, weft_using(WEFT_TWO_SHOT) | weft_blocks(1));
}

KERNEL route(job j)
{
    const weft_group g = weft_block();
    const uint32_t part = weft_block_index() % weft_router_parts(j.router);
    j.out[0] = weft_dispatch_send(g, j.router, part, j.from, j.arrivals.scales, j.to, 1);
    j.out[1] = weft_dispatch_receive(g, j.router, part, j.arrivals);
    j.out[2] = weft_combine_send(g, j.router, part, j.from);
    j.out[3] = weft_combine_receive(g, j.router, part, j.to, j.arrivals.scales);
}

/* These are the norm's code again, which a GPU's compiler would take seconds over for each. */
#if !WF_SIDE
KERNEL others(job j)
{
    const weft_group g = weft_block();
    const int root = weft_rank(weft_strand_channel(j.strand));
    j.out[0] = weft_all_reduce(g, j.strand, j.to, j.from, j.count, j.type, j.op);
    j.out[1] = weft_reduce_scatter(g, j.strand, j.to, j.from, j.count, j.type, j.op);
    j.out[2] = weft_reduce(g, j.strand, j.to, j.from, j.count, j.type, j.op, root);
    j.out[3] = weft_all_gather(g, j.strand, j.to, j.from, j.count, j.type);
    j.out[4] = weft_broadcast(g, j.strand, j.to, j.from, j.count, j.type, root);
    j.out[5] = weft_all_to_all(g, j.strand, j.to, j.from, j.count, j.type);
    j.out[6] = weft_all_to_all_v(g, j.strand, j.to, j.from, j.shares, j.type);
}
#endif
