"""What `import torch` runs, so that `init_process_group("weft")` needs no import of Weft's.

It is outside the package, which then loads only when a program uses it.
"""

import atexit
from collections.abc import Callable
from typing import Any

# The back end's exit handler. From here, it runs after the program's own, which may use a group.
at_exit: list[Callable[[], None]] = []
atexit.register(lambda: [handler() for handler in at_exit])


def _create(*arguments: Any) -> Any:
    from weft.torch.backend import ProcessGroup

    return ProcessGroup(*arguments)


def register() -> None:
    import torch.distributed as dist

    if dist.is_available() and "weft" not in dist.Backend.backend_list:
        dist.Backend.register_backend("weft", _create, devices=["cpu", "cuda"])
