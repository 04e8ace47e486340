/* An engine takes letters from two peers that have the team's key and send anything, and from a
 * stranger. Each part of its memory is a block of its own, so an access outside one is reported. */
#include "engine/inside.h"
#include "fuzz.h"

#define RANKS 3
#define CHANNELS 2
#define SLOTS 3
#define PAPER (WF_LETTERS * WF_NET_BYTES)

/* Slot 0 has channels, and the others windows: the last a small one, which starts misaligned. */
#define AREAS 3
static const size_t sizes[AREAS][WF_PARTS] = {{0}, {70001, 64}, {99, 64}};

static fuzz_input input;
static wf_engine *engine;
static _Alignas(64) char paper[PAPER], rings[(2 * WF_TRAYS + 8) * WF_TRAY_BYTES];
/* The message that has come, in a block of its size; and the staging's last copy. */
static void *message, *fetched;
static size_t message_bytes;

/* ---- The network ---- */

STAND_IN(size_t, wf_net_poll, wf_net *net, wf_net_event *events)
{
    (void)net;
    events[0] = (wf_net_event){.data = message, .bytes = message_bytes};
    return message != NULL;
}

STAND_IN(weft_status, wf_net_send, wf_net *net, const wf_net_transfer *transfer, bool *ended)
{
    const wf_message_header *header = (const wf_message_header *)transfer->local;
    (void)net;
    REQUIRE(header->bytes == transfer->bytes && header->bytes <= WF_NET_BYTES &&
            header->bytes % 8 == 0 && header->to == (uint32_t)transfer->peer);
    *ended = true;
    return WEFT_OK;
}

STAND_IN(wf_address_text, wf_net_where, const wf_net *net, int rank)
{
    (void)net;
    REQUIRE(rank >= 0 && rank < RANKS);
    return (wf_address_text){"nowhere"};
}

STAND_IN(void, wf_net_close, wf_net *net)
{
    (void)net;
}

STAND_IN(void, wf_latch_loss, weft_team *team, int rank)
{
    REQUIRE(rank >= 0 && rank < team->size);
}

/* ---- A GPU, whose copies are done at once ---- */

STAND_IN(void, wf_stage_write, wf_stage_state *stage, uint64_t to, const void *from, size_t bytes)
{
    REQUIRE(stage && bytes <= WF_NET_BYTES);
    memcpy((void *)to, from, bytes);
}

STAND_IN(void, wf_stage_word, wf_stage_state *stage, uint64_t to, uint64_t value, unsigned traits)
{
    (void)traits;
    REQUIRE(stage && to % 8 == 0);
    *(uint64_t *)to = value;
}

STAND_IN(void, wf_stage_read, wf_stage_state *stage, void *to, uint64_t from, size_t bytes)
{
    REQUIRE(stage);
    memcpy(to, (const void *)from, bytes);
}

STAND_IN(void *, wf_stage_fetch, wf_stage_state *stage, uint64_t from, size_t bytes)
{
    REQUIRE(stage && bytes <= WF_TRAY_BYTES);
    free(fetched);
    REQUIRE(fetched = malloc(from % 16 + wf_round_up(bytes, 8) + 8));
    return memcpy((char *)fetched + from % 16, (const void *)from, bytes);
}

STAND_IN(uint64_t, wf_stage_mark, wf_stage_state *stage)
{
    REQUIRE(stage);
    return 1;
}

STAND_IN(bool, wf_stage_passed, wf_stage_state *stage, uint64_t gate)
{
    REQUIRE(stage && gate == 1);
    return true;
}

STAND_IN(bool, wf_stage_wait, wf_stage_state *stage)
{
    (void)stage;
    return true;
}

STAND_IN(void, wf_stage_admit, wf_stage_state *stage)
{
    REQUIRE(stage);
}

STAND_IN(void, wf_stage_rest, wf_stage_state *stage)
{
    REQUIRE(stage);
}

/* ---- The rank ---- */

typedef struct region {
    void *blocks[WF_PARTS];
    wf_memory memory[WF_PARTS * RANKS];
    wf_area *area;
} region;

static void publish(weft_team *team, uint32_t slot, weft_memory kind, region *made)
{
    const uint64_t plane = (uint64_t)(SLOTS + 1) * WF_LINE_BYTES;
    const uint64_t block = 2 * plane + SLOTS * wf_row_bytes(RANKS);
    wf_layout layout = {.id = 7 + slot,
                        .slot = slot,
                        .parts = slot ? WF_PARTS : 1,
                        .memory = made->memory,
                        .circle = WF_SELF,
                        .rings = {(uint64_t)rings, CHANNELS, 4},
                        .shape = {2, plane, 2 * plane, .bytes = block},
                        .signals = SLOTS,
                        .counters = 1,
                        .barriers = SLOTS,
                        .sides = {true}};
    for (size_t part = 0; part < layout.parts; part++) {
        size_t bytes = slot ? sizes[slot][part] : CHANNELS * block,
               skew = slot == 2 && !part ? 3 : 0;
        REQUIRE(made->blocks[part] = calloc(1, skew + bytes));
        for (size_t rank = 0; rank < RANKS; rank++)
            made->memory[part * RANKS + rank] =
                (wf_memory){.offer = {.kind = kind, .bytes = bytes}};
        made->memory[part * RANKS].base = (uint64_t)made->blocks[part] + skew;
    }
    REQUIRE(wf_area_publish(team, &layout, &made->area) == WEFT_OK);
}

static void plug_in(bool has_gpu)
{
    engine->net = (wf_net *)paper;
    engine->stage = has_gpu ? (wf_stage_state *)paper : NULL;
    engine->rails = 1;
    REQUIRE(engine->contacts = calloc(RANKS, sizeof(wf_contact *)));
    REQUIRE(engine->grief = calloc(RANKS, sizeof *engine->grief));
    static wf_letter letters[WF_LETTERS];
    for (size_t i = WF_LETTERS; i-- > 0; engine->spare_letters = &letters[i])
        letters[i] = (wf_letter){.next = engine->spare_letters,
                                 .header = (wf_message_header *)(paper + i * WF_NET_BYTES)};
}

/* So that answers have something to answer. */
static void ask(const region *regions, int peer)
{
    static const weft_op ops[] = {WEFT_OP_GET, WEFT_OP_GET_VALUE, WEFT_OP_ATOMIC};
    uint8_t choice = fuzz_byte(&input);
    wf_engine_order order = {
        .op = ops[choice % 3], .peer = peer, .remote.area = regions[1].area, .bytes = 4};
    wf_queue *queue = regions[0].area->queues;
    if (order.op == WEFT_OP_GET) {
        order.bytes = 1 + choice % sizes[2][0];
        order.local = (wf_spot){regions[2].area, 0, sizes[2][0] - order.bytes};
    } else {
        REQUIRE(queue->askers || (queue->askers = calloc(WF_REPLIES, sizeof *queue->askers)));
        order.reply = 1;
    }
    wf_order_start(engine, queue, &order, NULL);
}

/* One that is nearly valid, often at the very end of its window. Returns its size. */
static size_t compose_entry(wf_entry *entry)
{
    const uint8_t kind = fuzz_byte(&input) % WF_KINDS, place = fuzz_byte(&input);
    const bool for_set = kind == WF_CELL || kind == WF_ARRIVAL;
    const uint32_t slot = for_set ? 0 : 1 + place % 2, part = for_set ? 0 : place / 2 % 2;
    *entry = (wf_entry){kind,
                        fuzz_byte(&input),
                        (uint16_t)(slot * WF_PARTS + part),
                        (uint16_t)(7 + slot),
                        fuzz_byte(&input) % 64,
                        fuzz_byte(&input)};
    if (for_set)
        entry->offset = (uint64_t)(place % 4) << 32 | entry->offset % 8;
    else if (place & 4)
        entry->offset = sizes[slot][part] - entry->offset;
    memset(entry + 1, 0, 64);
    memset(entry + 1, fuzz_byte(&input), place / 8);
    return sizeof *entry + wf_round_up(entry->bytes, 8);
}

static void deliver(int peer, uint8_t manner)
{
    _Alignas(8) char letter[sizeof(wf_message_header) + 4 * (sizeof(wf_entry) + 64)];
    const wf_contact *contact = engine->contacts[peer];
    wf_message_header *header = (wf_message_header *)letter;
    message_bytes = sizeof *header;
    for (int entries = manner % 4 + 1; entries > 0; entries--)
        message_bytes += compose_entry((wf_entry *)(letter + message_bytes));
    *header = (wf_message_header){
        .from = (uint32_t)peer,
        .sequence = (contact ? contact->received + 1 : WF_FIRST_SEQUENCE) + manner / 4 % 4,
        .acked = contact ? contact->sent : 0,
        .flags = WF_NUMBERED | (manner & 16 ? WF_ASKS : 0),
        .bytes = (uint32_t)message_bytes};
    fuzz_spoil(&input, letter, message_bytes);
    bool forged = manner >= 224;
    header->tag = wf_header_tag(engine, header) ^ (forged ? (uint64_t)1 << manner % 64 : 0);
    message_bytes -= manner / 32 == 6 ? fuzz_byte(&input) % message_bytes : 0;
    REQUIRE(message = malloc(message_bytes));
    memcpy(message, letter, message_bytes);
    if (forged)
        REQUIRE(!wf_receive(engine, message, message_bytes));
    else
        wf_engine_pass(engine, true);
    free(message);
    message = NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count)
{
    weft_team team = {.size = RANKS};
    region regions[AREAS] = {0};
    input = (fuzz_input){bytes, count};
    uint8_t on_gpu = fuzz_byte(&input) % (1U << AREAS);
    for (uint32_t slot = 0; slot < AREAS; slot++)
        publish(&team, slot, on_gpu >> slot & 1 ? WEFT_MEMORY_GPU : WEFT_MEMORY_HOST,
                &regions[slot]);
    engine = team.engine;
    plug_in(on_gpu);
    while (input.left) {
        uint8_t step = fuzz_byte(&input);
        if (step / 2 % 4 == 0)
            ask(regions, 1 + step % 2);
        else
            deliver(1 + step % 2, fuzz_byte(&input));
        /* Whatever one peer sends, the others can go on. */
        REQUIRE(!engine->broken);
    }
    for (wf_contact *contact = engine->all_contacts; contact; contact = contact->next)
        wf_contact_drop_all(engine, contact);
    engine->stage = NULL;
    wf_engine_stop(&team);
    for (size_t slot = 0; slot < AREAS; slot++) {
        REQUIRE(regions[slot].area->pins == 0);
        wf_area_withdraw(regions[slot].area);
        for (size_t part = 0; part < WF_PARTS; part++)
            free(regions[slot].blocks[part]);
    }
    return 0;
}
