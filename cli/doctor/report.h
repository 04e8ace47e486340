/* The doctor's output. Each part appears as soon as it is known. */
#ifndef WF_DOCTOR_REPORT_H
#define WF_DOCTOR_REPORT_H

#include "checks.h"

/* In the order of the calls. Those for tests come with --test only. */
typedef struct report_format {
    void (*begin)(bool for_a_bug);
    void (*check)(const finding *found);
    void (*begin_tests)(void);
    void (*test)(const finding *found);
    void (*end)(void);
} report_format;

extern const report_format report_text, report_json;

#endif
