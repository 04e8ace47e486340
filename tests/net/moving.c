/* What the layer promises on every provider. WEFT_NETWORK picks one. */
#include "bed.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FLOOD 600

static size_t last_bytes;

static void expect_start_of_rank_0(int rank, const void *data, size_t bytes)
{
    CHECK(rank == 1 && bed_holds(data, 0, 3, bytes));
    last_bytes = bytes;
}

static void messages_of_every_size_arrive(void)
{
    bed_open((wf_net_wish){.ranks = 2});
    bed_on_message = expect_start_of_rank_0;
    size_t sent = 0;
    /* This one does not. */
    bed_do((bed_move){BED_SEND, 0, 1, .bytes = 0});
    for (size_t power = 2; power <= WF_NET_BYTES; power *= 2) {
        for (size_t bytes = power - 1; bytes <= power + 1 && bytes <= WF_NET_BYTES; bytes++) {
            bed_do((bed_move){BED_SEND, 0, 1, .here = 3, .bytes = bytes});
            sent++;
            BED_AWAIT(bed[1].messages == sent);
            CHECK_EQ(last_bytes, bytes);
        }
    }
    bed_close();
}

static void writes_and_reads_move_just_their_bytes(void)
{
    bed_open((wf_net_wish){.ranks = 2});
    size_t most = wf_net_traits_of(bed[0].net)->most_bytes, at = 1, half = BED_BYTES / 2;
    CHECK(most >= WF_NET_BYTES);
    for (size_t bytes = 1; at + bytes < half && bytes <= most; at += bytes + 1, bytes *= 10) {
        bed_do((bed_move){BED_WRITE, 0, 1, .here = at + 4, .there = at, .bytes = bytes});
        CHECK(bed_holds(bed[1].memory + at, 0, at + 4, bytes));
        CHECK(bed_holds(bed[1].memory + at - 1, 1, at - 1, 1));
        CHECK(bed_holds(bed[1].memory + at + bytes, 1, at + bytes, 1));

        size_t far = half + at;
        bed_do((bed_move){BED_READ, 0, 1, .here = far, .there = far - 1, .bytes = bytes});
        CHECK(bed_holds(bed[0].memory + far, 1, far - 1, bytes));
        CHECK(bed_holds(bed[0].memory + far + bytes, 0, far + bytes, 1));
    }
    CHECK_EQ(bed[1].ended + bed[1].messages, 0);
    bed_close();
}

static bool seen[BED_RANKS][BED_RANKS][FLOOD];

static size_t flood_bytes(uint32_t number)
{
    return number % 50 == 0 ? WF_NET_BYTES : 8 + number * 37 % 600;
}

/* A message starts with its sender and number, which fill a place of their own in the source. */
static void tick_off(int rank, const void *data, size_t bytes)
{
    uint32_t head[2];
    memcpy(head, data, sizeof head);
    CHECK(head[0] < BED_RANKS && head[1] < FLOOD && !seen[rank][head[0]][head[1]]);
    CHECK_EQ(bytes, flood_bytes(head[1]));
    CHECK(memcmp(data, bed[head[0]].memory + sizeof head * head[1], bytes) == 0);
    seen[rank][head[0]][head[1]] = true;
}

/* Nobody polls until the layer says that it is full, so every queue overflows. */
static void flood(int ranks, uint32_t rails)
{
    bed_on_message = tick_off;
    for (int rank = 0; rank < ranks; rank++)
        for (uint32_t number = 0; number < FLOOD; number++)
            memcpy(bed[rank].memory + (size_t)8 * number, (uint32_t[]){(uint32_t)rank, number}, 8);
    for (uint32_t number = 0; number < FLOOD; number++)
        for (int pair = 0; pair < ranks * ranks; pair++)
            bed_start((bed_move){BED_SEND, pair / ranks, pair % ranks, .here = (size_t)8 * number,
                                 .bytes = flood_bytes(number), .rail = number % rails});
    size_t each = (size_t)ranks * FLOOD;
    for (int rank = 0; rank < ranks; rank++) {
        BED_AWAIT(bed[rank].messages == each && bed[rank].ended == each);
        CHECK_EQ(bed[rank].failed, 0);
    }
}

static void a_flood_among_all_arrives_once_each(void)
{
    bed_open((wf_net_wish){.ranks = 3});
    flood(3, 1);
    bed_close();
}

static void more_writes_than_fit_wait_their_turn(void)
{
    bed_open((wf_net_wish){.ranks = 2});
    bed_do((bed_move){BED_WRITE, 0, 1, .bytes = 100});
    size_t count = 1;
    while (bed_try((bed_move){BED_WRITE, 0, 1, count * 100, count * 100, 100, 0}) == WEFT_OK)
        CHECK(++count < 2000);
    for (; count < 2000; count++)
        bed_start((bed_move){BED_WRITE, 0, 1, count * 100, count * 100, 100, 0});
    BED_AWAIT(bed[0].ended == count);
    CHECK(!bed[0].failed && bed_holds(bed[1].memory, 0, 0, count * 100));
    bed_close();
}

static void expect_the_write(int rank, const void *data, size_t bytes)
{
    (void)data, (void)bytes;
    CHECK(bed_holds(bed[rank].memory, 0, bed[rank].messages, 200000));
}

static void a_message_follows_a_write_where_that_is_promised(void)
{
    bed_open((wf_net_wish){.ranks = 2});
    bed_on_message = expect_the_write;
    bool promised = wf_net_traits_of(bed[0].net)->sends_after_writes;
    for (size_t round = 1; round <= 20; round++) {
        bed_start((bed_move){BED_WRITE, 0, 1, .here = round, .bytes = 200000});
        BED_AWAIT(promised || bed[0].ended == 2 * round - 1);
        bed_start((bed_move){BED_SEND, 0, 1, .bytes = 8});
        BED_AWAIT(bed[1].messages == round && bed[0].ended == 2 * round);
    }
    bed_close();
}

static void each_named_nic_is_a_rail(void)
{
    char choice[200];
    bed_open((wf_net_wish){.ranks = 1});
    const char *name = wf_net_traits_of(bed[0].net)->name;
    snprintf(choice, sizeof choice, "%s,%s", name, strchr(name, ':') + 1);
    bed_close();

    bed_open((wf_net_wish){.choice = choice, .ranks = 2});
    CHECK(bed[0].card.rails == 2 && strcmp(wf_net_traits_of(bed[0].net)->name, choice) == 0);
    for (uint32_t rail = 0; rail < 2; rail++) {
        size_t at = BED_BYTES - (size_t)5000 * (rail + 1);
        bed_do((bed_move){BED_WRITE, 0, 1, at, at, 5000, rail});
        CHECK(bed_holds(bed[1].memory + at, 0, at, 5000));
    }
    bed[0].ended = 0;
    flood(2, 2);
    bed_close();
}

/* It may cost the connection, but no other. */
static void expect_refusal(uint64_t key_error, size_t there)
{
    bed_open((wf_net_wish){.ranks = 3});
    bed[1].key.key[0] ^= key_error;
    bed_start((bed_move){BED_WRITE, 0, 1, .here = 8, .there = there, .bytes = 5000});
    BED_AWAIT(bed[0].ended);
    CHECK(bed[0].failed && *bed[0].error && bed[0].token == bed[0].memory + 8);
    CHECK(bed_holds(bed[1].memory, 1, 0, BED_BYTES));
    bed[1].key.key[0] ^= key_error;
    bed_do((bed_move){BED_WRITE, 2, 1, .bytes = 5000});
    CHECK(bed_holds(bed[1].memory, 2, 0, 5000));
    bed_close();
}

static void a_wrong_key_fails_the_write(void)
{
    expect_refusal(0x40, 0);
}

static void a_write_past_the_range_fails(void)
{
    expect_refusal(0, BED_BYTES - 8);
}

static void a_forgotten_range_cannot_be_read(void)
{
    bed_open((wf_net_wish){.ranks = 2});
    bed_do((bed_move){BED_READ, 0, 1, .bytes = 5000});
    wf_net_forget(bed[1].net, bed[1].range);
    bed_start((bed_move){BED_READ, 0, 1, .here = 5000, .bytes = 5000});
    BED_AWAIT(bed[0].ended == 2);
    CHECK(bed[0].failed && bed_holds(bed[0].memory + 5000, 0, 5000, 5000));
    bed_close();
}

static void ranges_come_and_go_in_any_order(void)
{
    enum {
        RANGES = 64,
        EACH = 8192
    };
    bed_open((wf_net_wish){.ranks = 2});
    wf_net_range *ranges[RANGES];
    wf_net_key keys[RANGES];
    for (size_t i = 0; i < RANGES; i++)
        CHECK_OK(wf_net_register(bed[1].net, (uint64_t)bed[1].memory + i * EACH, EACH, NULL,
                                 &ranges[i], &keys[i]));
    for (size_t i = 0; i < RANGES; i += 3)
        wf_net_forget(bed[1].net, ranges[i * 7 % RANGES]);
    /* The source is a range that peers cannot reach. */
    wf_net_forget(bed[0].net, bed[0].range);
    CHECK_OK(
        wf_net_register(bed[0].net, (uint64_t)bed[0].memory, BED_BYTES, NULL, &bed[0].range, NULL));
    for (size_t i = 1; i < RANGES; i += 3) {
        size_t which = i * 7 % RANGES;
        bed[1].key = keys[which];
        bed_do((bed_move){BED_WRITE, 0, 1, .here = i, .there = 16, .bytes = EACH - 16});
        CHECK(bed_holds(bed[1].memory + which * EACH + 16, 0, i, EACH - 16));
    }
    bed_close();
}

static void a_few_of_a_large_team_talk(void)
{
    bed_open((wf_net_wish){.ranks = 1000});
    for (int rank = 1; rank < BED_RANKS; rank++)
        bed_do((bed_move){BED_SEND, rank, 0, .bytes = WF_NET_BYTES});
    BED_AWAIT(bed[0].messages == BED_RANKS - 1);
    CHECK_FAILS(bed_try((bed_move){BED_SEND, 0, 999, .bytes = 8}), WEFT_INVALID, "to rank 999");
    bed_close();
}

static void closing_ends_what_is_under_way(void)
{
    bed_open((wf_net_wish){.ranks = 2});
    bed_do((bed_move){BED_WRITE, 0, 1, .bytes = 8});
    for (int i = 0; i < 60; i++)
        bed_start((bed_move){(bed_verb)(i % 3), 0, 1, .here = (size_t)(i % 3) * WF_NET_BYTES,
                             .bytes = WF_NET_BYTES});
    wf_net_close(bed[0].net);
    bed[0].net = NULL;
    bed_on_message = NULL;
    bed_do((bed_move){BED_WRITE, 1, 1, .here = BED_BYTES - 8, .there = BED_BYTES / 2, .bytes = 8});
    CHECK(bed_holds(bed[1].memory + BED_BYTES / 2, 1, BED_BYTES - 8, 8));
    /* The other closes with messages unread, too. */
    for (int i = 0; i < 8; i++)
        bed_start((bed_move){BED_SEND, 1, 1, .bytes = i % 2 ? 8 : WF_NET_BYTES});
    bed_close();
}

static void bad_transfers_are_refused(void)
{
    bed_open((wf_net_wish){.ranks = 2});
    size_t most = wf_net_traits_of(bed[0].net)->most_bytes;
    CHECK_FAILS(bed_try((bed_move){BED_SEND, 0, 2, .bytes = 8}), WEFT_INVALID, "to rank 2");
    CHECK_FAILS(bed_try((bed_move){BED_READ, 0, 1, .bytes = 8, .rail = 1}), WEFT_INVALID, "rail 1");
    CHECK_FAILS(bed_try((bed_move){BED_SEND, 0, 1, .bytes = WF_NET_BYTES + 1}), WEFT_INVALID,
                "limit of 65536");
    CHECK_FAILS(bed_try((bed_move){BED_WRITE, 0, 1, .bytes = most + 1}), WEFT_INVALID, "limit");
    wf_net_card card = bed[1].card;
    card.format++;
    CHECK_FAILS(wf_net_meet(bed[0].net, 1, &card), WEFT_MISMATCH, "another kind");
    memset(card.provider, 'x', sizeof card.provider);
    CHECK_FAILS(wf_net_meet(bed[0].net, 1, &card), WEFT_MISMATCH, "xxx, and this one");
    card.rails = WF_RAILS + 1;
    CHECK_FAILS(wf_net_meet(bed[0].net, 1, &card), WEFT_INVALID, "rank 1");
    bed_close();
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(messages_of_every_size_arrive),
        CASE(writes_and_reads_move_just_their_bytes),
        CASE(a_flood_among_all_arrives_once_each),
        CASE(more_writes_than_fit_wait_their_turn),
        CASE(a_message_follows_a_write_where_that_is_promised),
        CASE(each_named_nic_is_a_rail),
        CASE(a_wrong_key_fails_the_write),
        CASE(a_write_past_the_range_fails),
        CASE(a_forgotten_range_cannot_be_read),
        CASE(ranges_come_and_go_in_any_order),
        CASE(a_few_of_a_large_team_talk),
        CASE(closing_ends_what_is_under_way),
        CASE(bad_transfers_are_refused),
    };
    return test_main(argc, argv, cases, COUNT(cases));
}
