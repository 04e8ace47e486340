/* The specification's environment variables. */
#include "inside.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#define MOST_BYTES ((size_t)1 << 56)

/* Under its name, or else its deprecated one. */
static const char *variable(const char *suffix, char name[32])
{
    snprintf(name, 32, "SHMEM_%s", suffix);
    if (!getenv(name))
        snprintf(name, 32, "SMA_%s", suffix);
    return getenv(name);
}

/* Not by strtod, which follows the program's locale. */
static bool parse_size(const char *text, size_t *bytes)
{
    long double digits = 0, divisor = 1;
    bool any = false, in_fraction = false;
    for (; isdigit((unsigned char)*text) || (*text == '.' && !in_fraction); text++) {
        if (*text == '.') {
            in_fraction = true;
            continue;
        }
        any = true;
        digits = 10 * digits + (*text - '0');
        divisor *= in_fraction ? 10 : 1;
    }
    if ((*text == 'e' || *text == 'E') &&
        isdigit((unsigned char)text[1 + !!strspn(text + 1, "+-")])) {
        char *end;
        long exponent = strtol(text + 1, &end, 10);
        for (long i = 0; i < 100 && (i < exponent || -i > exponent); i++)
            *(exponent > 0 ? &digits : &divisor) *= 10;
        text = end;
    }
    const char *const units = "kmgt", *unit = *text ? strchr(units, tolower(*text)) : NULL;
    long double size = digits * (unit ? (long double)(SH_KIB << 10 * (unit - units)) : 1) / divisor;
    if (!any || (*text && !unit) || !(size <= (long double)MOST_BYTES))
        return false;
    *bytes = (size_t)size;
    *bytes += (long double)*bytes < size || !*bytes;
    return true;
}

bool sh_read_variables(sh_call call, size_t *bytes)
{
    char name[32];
    sh.debugs = variable("DEBUG", name);
    const char *text = variable("SYMMETRIC_SIZE", name);
    *bytes = 0;
    if (!text || !*text || parse_size(text, bytes))
        return true;
    sh_complain(
        call,
        "%s=%.40s is no size; give a number, with K, M, G or T after it if you like, up to 65536T",
        name, text);
    return false;
}

void sh_print_variables(size_t heap_bytes)
{
    char name[32];
    if (variable("VERSION", name) || variable("INFO", name))
        printf("%s %d.%d.%d, OpenSHMEM %d.%d\n", SHMEM_VENDOR_STRING, WEFT_VERSION_MAJOR,
               WEFT_VERSION_MINOR, WEFT_VERSION_PATCH, SHMEM_MAJOR_VERSION, SHMEM_MINOR_VERSION);
    if (variable("INFO", name))
        printf("SHMEM_VERSION         If set, print the version at start-up.\n"
               "SHMEM_INFO            If set, print this text.\n"
               "SHMEM_SYMMETRIC_SIZE  The bytes of each PE's symmetric heap, with K, M, G or T. It "
               "now has %zu.\n"
               "                      Memory is used only as it is touched.\n"
               "SHMEM_DEBUG           If set, print the layout, and why an allocation fails, to "
               "standard error.\n"
               "Each has a deprecated name that begins with SMA_.\n",
               heap_bytes);
    fflush(stdout);
}
