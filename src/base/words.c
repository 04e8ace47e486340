#include "base/words.h"

#include "base/finding.h"

#include <ctype.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BUCKETS 64

const char *wf_cut_name(char *site, weft_op op)
{
    char *end = site + strlen(site), *open = strrchr(site, '(');
    if (!open || end[-1] != ')')
        return weft_op_name(op);
    end[-1] = 0;
    open[open > site && open[-1] == ' ' ? -1 : 0] = 0;
    return open + 1;
}

/* A file's name is one word, so that rank.c stays. */
static bool is_in_word(const char *at)
{
    return isalnum((unsigned char)*at) || *at == '_' || *at == '/' || *at == '-' ||
           (*at == '.' && isalnum((unsigned char)at[1]));
}

static const weft_term *term_at(const weft_term *glossary, const char *at)
{
    for (const weft_term *term = glossary; term && term->ours; term++) {
        size_t length = strlen(term->ours);
        if (strncmp(at, term->ours, length) == 0 && !is_in_word(at + length))
            return term;
    }
    return NULL;
}

void wf_reword(const weft_term *glossary, const char *text, char *to, size_t room)
{
    size_t used = 0;
    for (const char *at = text; *at && used + 1 < room;) {
        const weft_term *term = at > text && is_in_word(at - 1) ? NULL : term_at(glossary, at);
        if (!term) {
            to[used++] = *at++;
            continue;
        }
        for (const char *next = term->yours; *next && used + 1 < room;)
            to[used++] = *next++;
        at += strlen(term->ours);
    }
    to[used] = 0;
}

typedef struct known_site {
    struct known_site *next;
    const char *site;
    const void *caller;
    char text[];
} known_site;

/* Entries are only added, so that neither a reader nor a fork needs a lock. */
const char *weft_site_at(const char *site, const void *caller)
{
    static _Atomic(known_site *) buckets[BUCKETS];
    _Atomic(known_site *) *bucket = &buckets[(uintptr_t)caller % BUCKETS];
    for (const known_site *known = *bucket; known; known = known->next)
        if (known->caller == caller && known->site == site)
            return known->text;
    const char *name = site && strrchr(site, '(') ? strrchr(site, '(') : "";
    char place[WF_PLACE_BYTES];
    wf_name_code(caller, place);
    size_t room = strlen(place) + strlen(name) + 2;
    known_site *made = malloc(sizeof *made + room);
    if (!made)
        return site;
    *made = (known_site){*bucket, site, caller};
    snprintf(made->text, room, "%s%s%s", place, *name ? " " : "", name);
    while (!atomic_compare_exchange_weak(bucket, &made->next, made))
        continue;
    return made->text;
}
