/* A rank's buffers. They lie between guards, and every byte is compared after the calls. */
#ifndef TESTS_COLLECTIVE_ARENA_H
#define TESTS_COLLECTIVE_ARENA_H

#include "device.h"

typedef enum place {
    PLAIN,
    FIRST_WINDOW,
    SECOND_WINDOW,
    PLACES
} place;

typedef struct buffer {
    uint8_t *at;     /* for the call */
    uint8_t *held;   /* the host's copy, before the upload and after the download */
    uint8_t *wanted; /* after the call */
    size_t bytes;
    place in;
    const char *name, *context;
} buffer;

typedef struct arena {
    uint8_t *base, *held, *wanted;
    size_t used;
    weft_window *window;
    weft_view view;
} arena;

typedef struct stock {
    const device *on;
    void *stream;
    size_t room, count;
    arena arenas[PLACES];
    buffer buffers[64];
} stock;

void stock_open(stock *m, const device *on, void *stream, size_t room);
void stock_close(stock *m);
/* Collective. Makes the windows anew; the old ones stay with their team. */
void stock_join(stock *m, weft_team *team);

/* It starts `skew` bytes after a multiple of 64, and must come back as it is. */
buffer take(stock *m, place in, size_t bytes, size_t skew, const char *name, const char *context);
/* Accepts what `held` has now: an input before the upload, or a result that is judged otherwise. */
void keep(buffer b);
void keep_all(stock *m);

void upload(stock *m);
void download(stock *m);
/* Compares what has been downloaded, and takes back all buffers. */
void compare(stock *m, int rank);
void take_back(stock *m);

#endif
