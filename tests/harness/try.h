/* For code that passes a failure on, in a kernel too. */
#ifndef TESTS_TRY_H
#define TESTS_TRY_H

#define TRY(call)                   \
    do {                            \
        weft_status tried = (call); \
        if (tried != WEFT_OK)       \
            return tried;           \
    } while (0)

#endif
