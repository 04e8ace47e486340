/* One line on standard error that says what runs now. It is drawn on a terminal only. */
#ifndef WF_CLI_PROGRESS_H
#define WF_CLI_PROGRESS_H

#include <stdbool.h>

/* Without this, the others do nothing. JSON leaves its lines unfinished, so it cannot share a
 * terminal with this one. */
void progress_open(bool beside_json);
void progress_show(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Adds the seconds since progress_show. It draws once a second, however often it is called. */
void progress_tick(void);
/* Before any other output. Any thread may call it. */
void progress_clear(void);

#endif
