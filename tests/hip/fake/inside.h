/* What the parts of the fake HIP share. */
#ifndef TESTS_HIP_FAKE_INSIDE_H
#define TESTS_HIP_FAKE_INSIDE_H

#include "../../fake/inside.h"
#include "../hip.h"

typedef struct fh_settings {
    char architecture[16];
    int major; /* of HIP */
    bool needs_flush, pcie, no_register, no_uuid, no_fine_grain, other_address;
} fh_settings;

/* Set by the process's first call. */
extern fh_settings fh;

/* Springs faults and starts HIP. Until fh_leave, the thread's calls of the machine are nested, and
 * have its device current. Neither keeps the lock. */
int fh_enter(fk_function *function);
void fh_leave(const int *error);

#define FH_ENTER(function, flags)                                                    \
    static fk_function fh_this = {.name = #function, .needs = FK_ANYTIME | (flags)}; \
    __attribute__((cleanup(fh_leave), unused)) const int fh_error = fh_enter(&fh_this)

#define FH_CALL(function, flags) \
    FH_ENTER(function, flags);   \
    if (fh_error)                \
    return fh_note(fh_error)

/* A function that is one of the machine's. */
#define FH_PASS(function, flags, parameters, call) \
    int function parameters                        \
    {                                              \
        FH_CALL(function, flags);                  \
        return fh_note(call);                      \
    }

/* Keeps an error for hipGetLastError, as HIP 7 does. */
int fh_note(int result);
/* A violation if the current GPU would reach this other one over PCIe, and that needs a flush. */
void fh_check_peer(int gpu);

/* ---- hdp.c ---- */

uint32_t *fh_register_of(int device);
/* Carries out the flushes that stores have asked for. */
void fh_settle(void);
/* Drops the hidden writes to memory that goes. */
void fh_forget(uint64_t base, size_t bytes);

#endif
