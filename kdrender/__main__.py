"""The command. It owns its process, so unlike the library it may take over signals and streams."""

import os
import signal


def main() -> None:
    if (
        signal.getsignal(signal.SIGINT) is signal.default_int_handler
    ):  # outside a command's work there is nothing to save
        signal.signal(signal.SIGINT, lambda number, _: os._exit(128 + number))

    from kdrender.cli import main as commands
    from kdrender.cli.process import catch_bus_errors, lenient_streams

    catch_bus_errors()
    with lenient_streams():
        commands.main()


if __name__ == "__main__":
    main()
