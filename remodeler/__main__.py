"""The process behind the `remodeler` command."""

import gc
import os
import signal
import sys


def run() -> None:
    # Imports make many objects and no garbage. Collecting among them, and among all that is left
    # at exit, would be a tenth of the time that `check` takes.
    gc.set_threshold(500_000)
    _skip_pydantic_plugins()
    # torch's tracers warn from C++, past every filter of Python's.
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
    try:
        from remodeler.cli.main import main, terminate

        signal.signal(signal.SIGTERM, terminate)
        main(prog_name="remodeler")
    except KeyboardInterrupt:  # before any command has begun
        sys.exit(130)
    finally:
        gc.freeze()


def _skip_pydantic_plugins() -> None:
    """pydantic would import `importlib.metadata` and read that of every package, to find plugins.

    It imports its loader even where plugins are disabled, which is a tenth of what `check` takes.
    """
    if os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__") == "__all__":
        loader = type(sys)("pydantic.plugin._loader")
        vars(loader)["get_plugins"] = tuple
        sys.modules.setdefault(loader.__name__, loader)


if __name__ == "__main__":
    run()
