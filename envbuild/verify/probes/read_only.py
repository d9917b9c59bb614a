"""Keep Python code from changing the environment, or others through it. For Python 3.8 or later."""


def watch_writes(prefix: str, mark: str) -> None:
    """Deny each later write under `prefix`, as its users are denied, and create the file `mark`.

    If that file is there already, writes are let through. A file that other environments share is
    then first replaced by a copy.
    """
    import os
    import sys

    # Each audit event that changes files, with the places of their paths among its arguments.
    in_place = {"open": [0], "os.chmod": [0], "os.chown": [0], "os.truncate": [0], "os.utime": [0]}
    changing = {"os.mkdir": [0], "os.remove": [0], "os.rename": [0, 1], "os.symlink": [1]}
    changing.update(in_place)
    inside, may_write = os.path.realpath(prefix) + "/", os.path.exists(mark)

    def unshare(file: str) -> None:
        import shutil

        if os.path.isfile(file) and os.stat(file).st_nlink > 1:
            copy = f"{file}.{os.getpid()}"
            shutil.copy2(file, copy)
            os.chmod(copy, os.stat(copy).st_mode | 0o200)
            os.rename(copy, file)

    def judge(event: str, arguments: "tuple[object, ...]") -> None:
        if event not in changing:
            return
        flags = arguments[2] if event == "open" else os.O_WRONLY
        if not (isinstance(flags, int) and flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT)):
            return
        for path in (arguments[at] for at in changing[event]):
            if isinstance(path, (str, bytes, os.PathLike)):
                real = os.path.realpath(os.fsdecode(path))
                if real.startswith(inside) and not may_write:
                    os.close(os.open(mark, os.O_CREAT))
                    raise PermissionError(13, "Permission denied", real)
                if real.startswith(inside) and event in in_place:
                    unshare(real)

    sys.addaudithook(judge)
