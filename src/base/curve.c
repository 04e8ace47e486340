#include "base/curve.h"

#include <stdint.h>

#define LIMBS 5
#define BITS 51
#define MASK ((1ULL << BITS) - 1)

__extension__ typedef unsigned __int128 wide;

/* A number modulo 2^255 - 19. A limb may exceed its 51 bits by up to 3 more. */
typedef struct number {
    uint64_t limb[LIMBS];
} number;

static number add(number a, number b)
{
    for (int i = 0; i < LIMBS; i++)
        a.limb[i] += b.limb[i];
    return a;
}

/* Adds twice the modulus, so that no limb goes below zero. `b` must be a product. */
static number subtract(number a, number b)
{
    for (int i = 0; i < LIMBS; i++)
        a.limb[i] += 2 * (i ? MASK : MASK - 18) - b.limb[i];
    return a;
}

static number multiply(number a, number b)
{
    number product;
    wide sum = 0;
    for (int i = 0; i < LIMBS; i++, sum >>= BITS) {
        /* What passes 2^255 comes back times 19. */
        for (int j = 0; j < LIMBS; j++)
            sum += (wide)a.limb[j] * (j <= i ? b.limb[i - j] : 19 * b.limb[LIMBS + i - j]);
        product.limb[i] = (uint64_t)sum & MASK;
    }
    sum = 19 * sum + product.limb[0];
    product.limb[0] = (uint64_t)sum & MASK;
    product.limb[1] += (uint64_t)(sum >> BITS);
    return product;
}

/* The power 2^255 - 21, whose bits are all 1 but for 2 and 4. */
static number invert(number a)
{
    number power = {{1}};
    for (int bit = 254; bit >= 0; bit--) {
        power = multiply(power, power);
        if (bit != 2 && bit != 4)
            power = multiply(power, a);
    }
    return power;
}

static void swap_if(uint64_t condition, number *a, number *b)
{
    for (int i = 0; i < LIMBS; i++) {
        uint64_t difference = (a->limb[i] ^ b->limb[i]) & (0 - condition);
        a->limb[i] ^= difference;
        b->limb[i] ^= difference;
    }
}

static uint64_t bit_of(const wf_point *point, int bit)
{
    return (uint64_t)point->bytes[bit / 8] >> bit % 8 & 1;
}

static number decode(const wf_point *point)
{
    number a = {{0}};
    for (int bit = 0; bit < LIMBS * BITS; bit++)
        a.limb[bit / BITS] |= bit_of(point, bit) << bit % BITS;
    return a;
}

static wf_point encode(number a)
{
    /* It is the modulus or more exactly if adding 19 carries out of the top. */
    uint64_t carry = 19;
    for (int i = 0; i < LIMBS; i++)
        carry = (a.limb[i] + carry) >> BITS;
    carry *= 19;
    for (int i = 0; i < LIMBS; i++) {
        a.limb[i] += carry;
        carry = a.limb[i] >> BITS;
    }
    wf_point point = {{0}};
    for (int bit = 0; bit < LIMBS * BITS; bit++)
        point.bytes[bit / 8] |= (unsigned char)((a.limb[bit / BITS] >> bit % BITS & 1) << bit % 8);
    return point;
}

/* Montgomery's ladder. Of two multiples of the point that differ by one, it doubles the first and
 * puts their sum in the second. */
static void climb(number point, number x[2], number z[2])
{
    number plus = add(x[0], z[0]), minus = subtract(x[0], z[0]);
    number left = multiply(subtract(x[1], z[1]), plus), right = multiply(add(x[1], z[1]), minus);
    number sum = add(left, right), difference = subtract(left, right);
    x[1] = multiply(sum, sum);
    z[1] = multiply(point, multiply(difference, difference));
    plus = multiply(plus, plus);
    minus = multiply(minus, minus);
    difference = subtract(plus, minus);
    x[0] = multiply(plus, minus);
    z[0] = multiply(difference, add(plus, multiply(difference, (number){{121665}})));
}

wf_point wf_curve(const wf_point *private_key, const wf_point *theirs)
{
    wf_point scalar = *private_key;
    scalar.bytes[0] &= 0xf8;
    scalar.bytes[31] |= 0x40;
    number point = theirs ? decode(theirs) : (number){{9}};
    number x[2] = {{{1}}, point}, z[2] = {{{0}}, {{1}}};
    for (int bit = 254; bit >= 0; bit--) {
        uint64_t set = bit_of(&scalar, bit);
        swap_if(set, &x[0], &x[1]);
        swap_if(set, &z[0], &z[1]);
        climb(point, x, z);
        swap_if(set, &x[0], &x[1]);
        swap_if(set, &z[0], &z[1]);
    }
    return encode(multiply(x[0], invert(z[0])));
}
