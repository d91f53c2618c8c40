"""The signals that ask a run to save and stop."""

import signal


def stop_signals() -> list[signal.Signals]:
    """Ctrl-C, a request to end, Ctrl-Break on Windows, and a closed terminal unless under nohup."""
    optional = [getattr(signal, name) for name in ("SIGBREAK", "SIGHUP") if hasattr(signal, name)]
    heeded = [number for number in optional if signal.getsignal(number) != signal.SIG_IGN]
    return [signal.SIGINT, signal.SIGTERM, *heeded]
