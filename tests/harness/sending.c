/* Only for the thread sanitizer. It takes a send for a release, and then notes the read of the
 * buffer: too late for that release to cover it. Whoever learns through the socket that the bytes
 * have gone would race with that read, as the owner of a window does after a peer's get. These note
 * the read first, so a buffer that changes while it is being sent is still reported. */
#include <sys/socket.h>

#define EXPORTED __attribute__((visibility("default")))

/* NOLINTBEGIN( readability-inconsistent-declaration-parameter-name)
 */
void __tsan_read_range(const void *start, size_t bytes);
void AnnotateIgnoreReadsBegin(const char *file, int line);
void AnnotateIgnoreReadsEnd(const char *file, int line);
ssize_t __interceptor_sendmsg(int fd, const struct msghdr *message, int flags);

EXPORTED ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    for (size_t i = 0; i < message->msg_iovlen; i++)
        __tsan_read_range(message->msg_iov[i].iov_base, message->msg_iov[i].iov_len);
    AnnotateIgnoreReadsBegin(__FILE__, __LINE__);
    ssize_t sent = __interceptor_sendmsg(fd, message, flags);
    AnnotateIgnoreReadsEnd(__FILE__, __LINE__);
    return sent;
}

EXPORTED ssize_t send(int fd, const void *data, size_t bytes, int flags)
{
    struct iovec part = {(void *)data, bytes};
    return sendmsg(fd, &(struct msghdr){.msg_iov = &part, .msg_iovlen = 1}, flags);
}
/* NOLINTEND( readability-inconsistent-declaration-parameter-name) */
