/* The rules of calls in words. */
#ifndef WF_BASE_RULES_H
#define WF_BASE_RULES_H

#include "base/error.h"

/* Sets this thread's message for a report of a broken wf_rule. */
void wf_say_rule(const weft_report *report, uint32_t rule);

#endif
