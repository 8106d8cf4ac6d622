"""Acting on Ctrl-C while the main thread waits in native code, where no handler can run."""

import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class CtrlCWatcher:
    """Calls `cancel` from a thread of its own. Python still raises KeyboardInterrupt."""

    def __init__(self, cancel: Callable[[], None]) -> None:
        self._cancel = cancel
        self._running: tuple[socket.socket, threading.Thread] | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        self._running = self._running or self._start()
        earlier = signal.set_wakeup_fd(self._running[0].fileno(), warn_on_full_buffer=False)
        try:
            try:
                if earlier != -1:
                    # An event loop is waiting for the same signals, and must not miss one.
                    signal.set_wakeup_fd(earlier)
                yield
            finally:
                signal.set_wakeup_fd(earlier)
        except BaseException:
            # A late call of `cancel` must not hit the statements that clean up.
            self.stop()
            raise

    def stop(self) -> None:
        if self._running:
            (sender, thread), self._running = self._running, None
            sender.shutdown(socket.SHUT_WR)
            thread.join()
            sender.close()

    def _start(self) -> tuple[socket.socket, threading.Thread]:
        sender, receiver = socket.socketpair()
        sender.setblocking(False)
        thread = threading.Thread(target=self._listen, args=(receiver,), daemon=True)
        thread.start()
        return sender, thread

    def _listen(self, receiver: socket.socket) -> None:
        with receiver:
            while numbers := receiver.recv(64):
                # A program may handle other signals, such as SIGTERM, as it handles Ctrl-C.
                if signal.getsignal(signal.SIGINT) in map(signal.getsignal, numbers):
                    self._cancel()
