/* Sets `struct_size` in each struct that a call fills, so that the caller need not initialise it.
 * The functions are exported under the same names, for other languages, which must set it. */
#ifndef WEFT_HOST_FILLED_H
#define WEFT_HOST_FILLED_H

#include "buffer.h"
#include "channel.h"
#include "failure.h"
#include "shrink.h"
#include "team.h"
#include "window.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type. */
#define WF_FILLED(type, sized)            \
    static inline type *sized(type *it)   \
    {                                     \
        if (it)                           \
            it->struct_size = sizeof *it; \
        return it;                        \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

WF_FILLED(weft_buffer_info, wf_sized_buffer_info)
WF_FILLED(weft_gdrcopy_info, wf_sized_gdrcopy_info)
WF_FILLED(weft_gpu_info, wf_sized_gpu_info)
WF_FILLED(weft_location, wf_sized_location)
WF_FILLED(weft_paths, wf_sized_paths)
WF_FILLED(weft_report, wf_sized_report)
WF_FILLED(weft_shrink_report, wf_sized_shrink_report)
WF_FILLED(weft_statistics, wf_sized_statistics)
WF_FILLED(weft_team_peer, wf_sized_team_peer)
WF_FILLED(weft_window_info, wf_sized_window_info)
WF_FILLED(weft_window_peer, wf_sized_window_peer)

/* A macro cannot pass on options whose braces hold a comma, unless they come last. */
static inline weft_status wf_sized_shrink(weft_team *team, const weft_shrink_options *options,
                                          weft_team **next, weft_shrink_report *report)
{
    return weft_team_shrink(team, options, next, wf_sized_shrink_report(report));
}

#define weft_team_shrink(...) wf_sized_shrink(__VA_ARGS__)
#define weft_buffer_query(buffer, ...) weft_buffer_query(buffer, wf_sized_buffer_info(__VA_ARGS__))
#define weft_channels_paths(channels, ...) \
    weft_channels_paths(channels, wf_sized_paths(__VA_ARGS__))
#define weft_channels_statistics(channels, index, op, route, ...) \
    weft_channels_statistics(channels, index, op, route, wf_sized_statistics(__VA_ARGS__))
#define weft_gdrcopy_query(...) weft_gdrcopy_query(wf_sized_gdrcopy_info(__VA_ARGS__))
#define weft_gpu_query(gpu, ...) weft_gpu_query(gpu, wf_sized_gpu_info(__VA_ARGS__))
#define weft_team_locate(team, address, ...) \
    weft_team_locate(team, address, wf_sized_location(__VA_ARGS__))
#define weft_team_query_peer(team, rank, ...) \
    weft_team_query_peer(team, rank, wf_sized_team_peer(__VA_ARGS__))
#define weft_team_status(team, ...) weft_team_status(team, wf_sized_report(__VA_ARGS__))
#define weft_team_waiting(team, rank, index, ...) \
    weft_team_waiting(team, rank, index, wf_sized_report(__VA_ARGS__))
#define weft_window_paths(window, ...) weft_window_paths(window, wf_sized_paths(__VA_ARGS__))
#define weft_window_query(window, ...) weft_window_query(window, wf_sized_window_info(__VA_ARGS__))
#define weft_window_query_peer(window, rank, ...) \
    weft_window_query_peer(window, rank, wf_sized_window_peer(__VA_ARGS__))

#endif
