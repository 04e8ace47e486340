/* Starting transfers, and polling for their ends and for messages. */
#include "net/fabric.h"

#include <stdio.h>
#include <sys/uio.h>

static weft_status outcome(const char *call, ssize_t result)
{
    return result == -FI_EAGAIN ? WEFT_AGAIN : wf_fabric_status(call, result);
}

/* The transfer was posted with the first spare slot. */
static weft_status commit(wf_rail *rail, void *token, const char *call, ssize_t result)
{
    if (result == 0) {
        rail->spare->token = token;
        rail->spare = rail->spare->next;
    }
    return outcome(call, result);
}

/* Its token is the peer's entry in `greetings`. */
static weft_status greet(wf_rail *rail, int peer)
{
    uint8_t *greeting = &rail->greetings[peer];
    if (*greeting == WF_GREETING || !rail->spare)
        return WEFT_AGAIN;
    struct fi_msg empty = {.addr = rail->peers[peer], .context = rail->spare};
    WF_TRY(commit(rail, greeting, "fi_sendmsg",
                  fi_sendmsg(rail->endpoint, &empty, FI_COMPLETION | FI_DELIVERY_COMPLETE)));
    *greeting = WF_GREETING;
    return WEFT_AGAIN;
}

/* Returns whether the transfer was a greeting. One that has failed is made again. */
static bool end_greeting(const wf_net *net, const wf_rail *rail, const wf_slot *slot, bool failed)
{
    uintptr_t peer = (uintptr_t)slot->token - (uintptr_t)rail->greetings;
    if (peer < (uintptr_t)net->ranks)
        rail->greetings[peer] = failed ? WF_UNGREETED : WF_GREETED;
    return peer < (uintptr_t)net->ranks;
}

static weft_status prepare(wf_net *net, const wf_net_transfer *transfer, size_t most)
{
    if (transfer->rail >= net->rail_count || (unsigned)transfer->peer >= (unsigned)net->ranks ||
        net->rails[transfer->rail].peers[transfer->peer] == FI_ADDR_NOTAVAIL)
        return wf_fail(WEFT_INVALID, "rail %u does not lead to rank %d", transfer->rail,
                       transfer->peer);
    if (transfer->bytes > most)
        return wf_fail(WEFT_INVALID, "%zu bytes exceed the network's limit of %zu", transfer->bytes,
                       most);
    wf_rail *rail = &net->rails[transfer->rail];
    return rail->greetings[transfer->peer] == WF_GREETED ? WEFT_OK : greet(rail, transfer->peer);
}

weft_status wf_net_send(wf_net *net, const wf_net_transfer *transfer, bool *ended)
{
    *ended = false;
    WF_TRY(prepare(net, transfer, WF_NET_BYTES));
    wf_rail *rail = &net->rails[transfer->rail];
    const void *local = (const void *)transfer->local;
    fi_addr_t peer = rail->peers[transfer->peer];
    if (transfer->bytes < rail->inject_below) {
        ssize_t result = fi_inject(rail->endpoint, local, transfer->bytes, peer);
        *ended = result == 0;
        return outcome("fi_inject", result);
    }
    if (!rail->spare)
        return WEFT_AGAIN;
    return commit(rail, transfer->token, "fi_send",
                  fi_send(rail->endpoint, local, transfer->bytes,
                          transfer->range->descriptors[transfer->rail], peer, rail->spare));
}

static weft_status reach(wf_net *net, const wf_net_transfer *transfer, const wf_net_key *key,
                         uint64_t offset, bool write)
{
    WF_TRY(prepare(net, transfer, net->traits.most_bytes));
    uint32_t index = transfer->rail;
    wf_rail *rail = &net->rails[index];
    if (!rail->spare)
        return WEFT_AGAIN;
    void *descriptor = transfer->range->descriptors[index];
    struct iovec here = {(void *)transfer->local, transfer->bytes};
    struct fi_rma_iov there = {key->start[index] + offset, transfer->bytes, key->key[index]};
    struct fi_msg_rma message = {
        .msg_iov = &here,
        .desc = &descriptor,
        .iov_count = 1,
        .addr = rail->peers[transfer->peer],
        .rma_iov = &there,
        .rma_iov_count = 1,
        .context = rail->spare,
    };
    if (write)
        return commit(rail, transfer->token, "fi_writemsg",
                      fi_writemsg(rail->endpoint, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE));
    return commit(rail, transfer->token, "fi_readmsg",
                  fi_readmsg(rail->endpoint, &message, FI_COMPLETION));
}

weft_status wf_net_write(wf_net *net, const wf_net_transfer *transfer, const wf_net_key *key,
                         uint64_t offset)
{
    return reach(net, transfer, key, offset, true);
}

weft_status wf_net_read(wf_net *net, const wf_net_transfer *transfer, const wf_net_key *key,
                        uint64_t offset)
{
    return reach(net, transfer, key, offset, false);
}

ssize_t wf_rail_post(wf_rail *rail)
{
    for (wf_slot *slot; (slot = rail->unposted); rail->unposted = slot->next) {
        ssize_t result = fi_recv(rail->endpoint, slot->buffer, WF_NET_BYTES,
                                 rail->buffers_descriptor, FI_ADDR_UNSPEC, slot);
        if (result)
            return result;
    }
    return 0;
}

/* Null for an injected message, and for a completion that a stranger has caused. A buffer is posted
 * again by the next poll, when the caller is done with it. */
static const wf_slot *release(wf_rail *rail, void *context)
{
    wf_slot *slot = context;
    if ((uintptr_t)slot - (uintptr_t)rail->slots >= (WF_RECEIVES + WF_TRANSFERS) * sizeof *slot)
        return NULL;
    wf_slot **list = slot->buffer ? &rail->unposted : &rail->spare;
    slot->next = *list;
    *list = slot;
    return slot;
}

/* Only a transfer's failure is an event. A message that failed to come may be anyone's. */
static size_t take_error(wf_net *net, wf_rail *rail, wf_net_event *event)
{
    /* A newer libfabric may write fields that these headers lack. */
    struct {
        struct fi_cq_err_entry known;
        uint64_t newer[4];
    } entry = {0};
    if (fi_cq_readerr(rail->queue, &entry.known, 0) != 1)
        return 0;
    const char *text = wf_fi.strerror(entry.known.err);
    const wf_slot *slot = release(rail, entry.known.op_context);
    if (!slot || slot->buffer || end_greeting(net, rail, slot, true)) {
        wf_log(WF_LOG_DEBUG, "%s lost a message: %s", net->traits.name, text);
        return 0;
    }
    snprintf(net->error, sizeof net->error, "%s (%s, code %d)", text, net->traits.name,
             entry.known.prov_errno);
    *event = (wf_net_event){.token = slot->token, .error = net->error};
    return 1;
}

size_t wf_net_poll(wf_net *net, wf_net_event events[WF_NET_EVENTS])
{
    size_t count = 0;
    for (uint32_t i = 0; i < net->rail_count && count < WF_NET_EVENTS; i++) {
        wf_rail *rail = &net->rails[net->first_rail];
        /* A poll that fills up leaves the next rail to go first. */
        net->first_rail = net->first_rail + 1 == net->rail_count ? 0 : net->first_rail + 1;
        wf_rail_post(rail);
        struct fi_cq_msg_entry entries[WF_NET_EVENTS];
        /* tcp takes an old EAGAIN for that of a caller who has hung up, and keeps its socket. */
        errno = 0;
        ssize_t got = fi_cq_read(rail->queue, entries, WF_NET_EVENTS - count);
        /* There is room for one error's text. */
        if (got == -FI_EAVAIL && take_error(net, rail, &events[count]))
            return count + 1;
        for (ssize_t e = 0; e < got; e++) {
            const wf_slot *slot = release(rail, entries[e].op_context);
            if (slot && !slot->buffer && !end_greeting(net, rail, slot, false))
                events[count++] = (wf_net_event){.token = slot->token};
            /* Some providers give a message that was cut short its full length, and no error. */
            else if (slot && slot->buffer && entries[e].len && entries[e].len <= WF_NET_BYTES)
                events[count++] = (wf_net_event){.data = slot->buffer, .bytes = entries[e].len};
        }
    }
    return count;
}
