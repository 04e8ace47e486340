/* The layer in a build without libfabric. No network opens, so the other calls are never made. */
#include "net/net.h"

#ifdef WF_NO_HEADERS
#define WHY "libfabric's headers were missing; install libfabric-dev, and build it again"
#else
#define WHY "it was built with -DWEFT_NETWORK=OFF; build it again without that"
#endif

/* NOLINTBEGIN(misc-unused-parameters) */
#pragma GCC diagnostic ignored "-Wunused-parameter"

static weft_status refuse(void)
{
    return wf_fail(WEFT_UNSUPPORTED, "this Weft has no network: " WHY);
}

weft_status wf_net_survey(wf_net_offers *offers)
{
    *offers = (wf_net_offers){0};
    return refuse();
}

weft_status wf_net_open(const wf_net_wish *wish, wf_net **net, wf_net_card *card)
{
    *net = NULL;
    return refuse();
}

void wf_net_close(wf_net *net)
{
}

const wf_net_traits *wf_net_traits_of(const wf_net *net)
{
    static const wf_net_traits none;
    return &none;
}

weft_status wf_net_meet(wf_net *net, int rank, const wf_net_card *card)
{
    return refuse();
}

wf_address_text wf_net_where(const wf_net *net, int rank)
{
    return (wf_address_text){""};
}

weft_status wf_net_register(wf_net *net, uint64_t base, size_t bytes, const wf_gpu *gpu,
                            wf_net_range **range, wf_net_key *key)
{
    return refuse();
}

void wf_net_forget(wf_net *net, wf_net_range *range)
{
}

weft_status wf_net_send(wf_net *net, const wf_net_transfer *transfer, bool *ended)
{
    return refuse();
}

weft_status wf_net_write(wf_net *net, const wf_net_transfer *transfer, const wf_net_key *key,
                         uint64_t offset)
{
    return refuse();
}

weft_status wf_net_read(wf_net *net, const wf_net_transfer *transfer, const wf_net_key *key,
                        uint64_t offset)
{
    return refuse();
}

size_t wf_net_poll(wf_net *net, wf_net_event events[WF_NET_EVENTS])
{
    return 0;
}
/* NOLINTEND(misc-unused-parameters) */
