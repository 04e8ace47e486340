/* lossy-cable ONE OTHER PERCENT
 *
 * Passes frames between two interfaces, and drops that share of them: not every kernel has netem.
 * Prints a line once it is ready, and one for each frame that it drops.
 */
#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

static int plug_into(const char *name)
{
    int on = 1, room = 4 << 20, fd = socket(AF_PACKET, SOCK_RAW, 0);
    struct sockaddr_ll at = {.sll_family = AF_PACKET,
                             .sll_protocol = htons(ETH_P_ALL),
                             .sll_ifindex = (int)if_nametoindex(name)};
    /* The header carries the checksums that veth leaves undone. */
    if (fd < 0 || !at.sll_ifindex ||
        setsockopt(fd, SOL_PACKET, PACKET_VNET_HDR, &on, sizeof on) != 0 ||
        setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &room, sizeof room) != 0 ||
        bind(fd, (struct sockaddr *)&at, sizeof at) != 0) {
        perror(name);
        exit(1);
    }
    return fd;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    struct pollfd ends[2] = {{.fd = plug_into(argv[1]), .events = POLLIN},
                             {.fd = plug_into(argv[2]), .events = POLLIN}};
    uint64_t percent = strtoull(argv[3], NULL, 10), dice = 1;
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    while (poll(ends, 2, -1) > 0)
        for (int end = 0; end < 2; end++) {
            static char frame[1 << 17];
            struct sockaddr_ll from = {0};
            socklen_t length = sizeof from;
            if (ends[end].revents & POLLERR)
                return 0;
            ssize_t bytes = recvfrom(ends[end].fd, frame, sizeof frame, MSG_DONTWAIT,
                                     (struct sockaddr *)&from, &length);
            if (bytes <= 0 || from.sll_pkttype == PACKET_OUTGOING)
                continue;
            dice = dice * 6364136223846793005U + 1442695040888963407U;
            if ((dice >> 33) % 100 < percent)
                printf("dropped %zd bytes\n", bytes);
            else
                send(ends[!end].fd, frame, (size_t)bytes, 0);
        }
    return 1;
}
