"""Keep Python code from changing the environment, as its users are. For Python 3.8 or later."""


def deny_writes(prefix: str, mark: str) -> None:
    """Make each later write under `prefix` raise `PermissionError`, and create the file `mark`."""
    import os
    import sys

    # Each audit event that changes files, with the places of their paths among its arguments.
    changing = {
        "open": [0],
        "os.mkdir": [0],
        "os.remove": [0],
        "os.rename": [0, 1],
        "os.symlink": [1],
    }
    inside = os.path.realpath(prefix) + "/"

    def judge(event: str, arguments: "tuple[object, ...]") -> None:
        if event not in changing:
            return
        flags = arguments[2] if event == "open" else os.O_WRONLY
        if not (isinstance(flags, int) and flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT)):
            return
        for path in (arguments[at] for at in changing[event]):
            if isinstance(path, (str, bytes, os.PathLike)):
                real = os.path.realpath(os.fsdecode(path))
                if real.startswith(inside):
                    os.close(os.open(mark, os.O_CREAT))
                    raise PermissionError(13, "Permission denied", real)

    sys.addaudithook(judge)
