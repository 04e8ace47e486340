#include "base/mac.h"

#include <endian.h>
#include <string.h>

static uint64_t little_endian(const unsigned char *bytes, size_t count)
{
    uint64_t word = 0;
    if (count)
        memcpy(&word, bytes, count);
    return le64toh(word);
}

static uint64_t rotate(uint64_t word, int bits)
{
    return word << bits | word >> (64 - bits);
}

static inline void half_round(uint64_t *a, uint64_t *b, uint64_t *c, uint64_t *d, int first,
                              int second)
{
    *a += *b;
    *c += *d;
    *b = rotate(*b, first) ^ *a;
    *d = rotate(*d, second) ^ *c;
    *a = rotate(*a, 32);
}

/* Two rounds. Inline and without a loop, since every message on the network pays for this twice. */
static inline __attribute__((always_inline)) void stir(uint64_t v[4])
{
    half_round(&v[0], &v[1], &v[2], &v[3], 13, 16);
    half_round(&v[2], &v[1], &v[0], &v[3], 17, 21);
    half_round(&v[0], &v[1], &v[2], &v[3], 13, 16);
    half_round(&v[2], &v[1], &v[0], &v[3], 17, 21);
}

uint64_t wf_mac(const wf_name *key, const void *bytes, size_t count)
{
    uint64_t low = little_endian(key->bytes, 8), high = little_endian(key->bytes + 8, 8);
    uint64_t v[4] = {low ^ 0x736f6d6570736575U, high ^ 0x646f72616e646f6dU,
                     low ^ 0x6c7967656e657261U, high ^ 0x7465646279746573U};
    for (size_t done = 0; done <= count; done += 8) {
        const unsigned char *next = (const unsigned char *)bytes + done;
        uint64_t word = count - done >= 8
                            ? little_endian(next, 8)
                            : little_endian(next, count - done) | (uint64_t)count << 56;
        v[3] ^= word;
        stir(v);
        v[0] ^= word;
    }
    v[2] ^= 0xff;
    stir(v);
    stir(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

wf_name wf_derive(const wf_name *key, char purpose, const void *bytes, size_t count)
{
    unsigned char text[2 + 64] = {(unsigned char)purpose};
    memcpy(text + 2, bytes, count);
    wf_name name;
    for (text[1] = 0; text[1] < 2; text[1]++) {
        uint64_t half = wf_mac(key, text, 2 + count);
        memcpy(name.bytes + sizeof half * text[1], &half, sizeof half);
    }
    return name;
}

wf_name wf_derive_text(const wf_name *key, char purpose, const char *text)
{
    size_t left = text ? strlen(text) : 0;
    wf_name name = wf_derive(key, purpose, &(uint32_t){(uint32_t)left}, sizeof(uint32_t));
    for (size_t piece; left > 0; text += piece, left -= piece) {
        piece = left < 64 ? left : 64;
        name = wf_derive(&name, purpose, text, piece);
    }
    return name;
}
