"""The process behind the `remodeler` command."""

import gc
import os


def run() -> None:
    # Imports make many objects and no garbage. Collecting among them, and among all that is left
    # at exit, would be a tenth of the time that `check` takes.
    gc.set_threshold(200_000)
    # torch's tracers warn from C++, past every filter of Python's.
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
    from remodeler.cli.main import main

    try:
        main(prog_name="remodeler")
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
