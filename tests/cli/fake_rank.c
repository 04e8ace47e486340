/* Stands in for a rank: fetches the job's page, then does what its arguments say, in order.
 *
 *   show      prints the size, the name and the secret
 *   ready     writes its process id to the file RANK.pid
 *   slice     sets time_sliced
 *   exited=R  waits until rank R is marked as ended
 *   abort     waits for the abort, and prints the reason
 *   quiet     waits a little, and prints whether a signal has come
 *   signal    waits for a signal, and prints it and whether the abort had come by then
 *   adopt     becomes the parent of its orphaned descendants, if the system allows
 *   hang      waits, deaf to every signal that can be blocked
 */
#include "base/job.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define LIFETIME_SECONDS 60

static weft_status fetch_page(wf_job **job)
{
    wf_name name;
    const char *text = getenv("WEFT_JOB");
    if (!text || !wf_name_parse(text, &name))
        return wf_fail(WEFT_INVALID, "WEFT_JOB is not a name");
    int connection, memory = -1;
    uint32_t format = 0;
    WF_TRY(wf_socket_connect(&name, SOCK_SEQPACKET, &connection));
    wf_socket_poll(connection, LIFETIME_SECONDS * 1000);
    WF_TRY(wf_socket_receive(connection, &format, sizeof format, &memory));
    if (format != WF_JOB_FORMAT)
        return wf_fail(WEFT_BAD_VERSION, "the format is %u", format);
    void *page;
    WF_TRY(wf_map_shared(memory, sizeof(wf_job), &page));
    *job = page;
    return WEFT_OK;
}

static void show(const wf_job *job)
{
    char name[WF_NAME_TEXT_BYTES], secret[WF_NAME_TEXT_BYTES];
    wf_name_format(&job->venue.name, name);
    wf_name_format(&job->venue.secret, secret);
    printf("%u %s %s\n", job->size, name, secret);
}

static bool announce(void)
{
    char path[32];
    const char *rank = getenv("WEFT_RANK");
    snprintf(path, sizeof path, "%s.pid", rank ? rank : "unknown");
    FILE *file = fopen(path, "w");
    if (!file)
        return false;
    fprintf(file, "%d\n", (int)getpid());
    return fclose(file) == 0;
}

static bool act(wf_job *job, const char *action, const sigset_t *signals)
{
    if (strcmp(action, "show") == 0) {
        show(job);
    } else if (strcmp(action, "ready") == 0) {
        return announce();
    } else if (strcmp(action, "slice") == 0) {
        job->time_sliced = 1;
    } else if (strncmp(action, "exited=", 7) == 0) {
        while (!job->exited[strtol(action + 7, NULL, 10)])
            wf_nap(WF_MILLISECOND);
    } else if (strcmp(action, "abort") == 0) {
        while (!job->aborted)
            wf_nap(WF_MILLISECOND);
        printf("abort: %s\n", job->reason);
    } else if (strcmp(action, "quiet") == 0) {
        struct timespec time = {.tv_nsec = 150 * (long)WF_MILLISECOND};
        puts(sigtimedwait(signals, NULL, &time) < 0 ? "quiet" : "signalled");
    } else if (strcmp(action, "signal") == 0) {
        int number;
        sigwait(signals, &number);
        printf("signal %d, aborted %d\n", number, (int)job->aborted);
    } else if (strcmp(action, "adopt") == 0) {
        return prctl(PR_SET_CHILD_SUBREAPER, 1) == 0;
    } else if (strcmp(action, "hang") == 0) {
        wf_nap(LIFETIME_SECONDS * WF_SECOND);
    } else {
        return false;
    }
    return true;
}

int main(int argc, char **argv)
{
    static const int caught[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < sizeof caught / sizeof *caught; i++)
        sigaddset(&signals, caught[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    alarm(LIFETIME_SECONDS);

    wf_job *job = NULL;
    weft_status status = fetch_page(&job);
    if (status != WEFT_OK) {
        fprintf(stderr, "fake-rank: %s: %s\n", weft_status_name(status), weft_last_error());
        return 99;
    }
    for (int i = 1; i < argc; i++) {
        if (!act(job, argv[i], &signals)) {
            fprintf(stderr, "fake-rank: cannot do '%s'\n", argv[i]);
            return 99;
        }
        fflush(stdout);
    }
    return 0;
}
