"""The Python program that the manual's commands start."""

import weft

with weft.join() as team:
    assert team.all_reduce(bytearray([1]))[0] == team.size
