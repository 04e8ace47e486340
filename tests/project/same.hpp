/* Compares the library's declarations of a vendor's API with the vendor's own. */
#ifndef TESTS_PROJECT_SAME_HPP
#define TESTS_PROJECT_SAME_HPP

#include <stddef.h>

#define SAME_VALUE(ours, theirs) static_assert((int)(ours) == (int)(theirs), #ours);
#define OWN_VALUE(ours, theirs, value) SAME_VALUE(ours, theirs)
#define SAME_SIZE(ours, theirs) \
    static_assert(sizeof(ours) == sizeof(theirs) && alignof(ours) == alignof(theirs), #ours)
#define SAME_FIELD(ours, our_field, theirs, their_field)                        \
    static_assert(offsetof(ours, our_field) == offsetof(theirs, their_field) && \
                      sizeof(ours::our_field) == sizeof(theirs().their_field),  \
                  #ours "." #our_field)

/* Does not compile if the numbers of parameters differ. */
template <typename... Ours, typename Result, typename... Theirs>
constexpr bool same_widths(int (*)(Ours...), Result (*)(Theirs...))
{
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): the size of a pointer is what is meant. */
    const bool same[] = {true, (sizeof(Ours) == sizeof(Theirs))...};
    for (bool each : same)
        if (!each)
            return false;
    return true;
}

#endif
