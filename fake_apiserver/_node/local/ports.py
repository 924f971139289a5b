"""Lends ports of this machine to the addresses of the cluster."""

import dataclasses
import errno
import random
import socket

# Below the range from which the system gives ports to connections, and to `bind(0)`.
_PORTS = range(20000, 29000)

Address = tuple[str, str, int]  # Namespace, host and port.


@dataclasses.dataclass
class _Loan:
    port: int
    claim: socket.socket
    borrowers: set[str] = dataclasses.field(default_factory=set)


class PortBook:
    """An address keeps its port for as long as any pod that was told of it exists."""

    def __init__(self) -> None:
        self._loans: dict[Address, _Loan] = {}
        # Not the scenario's chance: two clusters with one seed would ask for the same ports.
        self._next = random.SystemRandom().randrange(len(_PORTS))

    def port_for(self, address: Address, pod_uid: str) -> int:
        if address not in self._loans:
            self._loans[address] = self._claim_a_port()
        self._loans[address].borrowers.add(pod_uid)
        return self._loans[address].port

    def release(self, pod_uid: str) -> None:
        for address, loan in list(self._loans.items()):
            loan.borrowers.discard(pod_uid)
            if not loan.borrowers:
                self._loans.pop(address).claim.close()

    def close(self) -> None:
        while self._loans:
            self._loans.popitem()[1].claim.close()

    def _claim_a_port(self) -> _Loan:
        """Holds the UDP port of the same number, which keeps other clusters off the TCP port."""
        for _ in _PORTS:
            self._next = (self._next + 1) % len(_PORTS)
            port, claim = _PORTS[self._next], socket.socket(type=socket.SOCK_DGRAM)
            try:
                claim.bind(("127.0.0.1", port))
                with socket.socket() as trial:
                    trial.bind(("", port))
            except OSError as error:
                claim.close()
                if error.errno != errno.EADDRINUSE:
                    raise
            else:
                return _Loan(port, claim)
        raise OSError(errno.EADDRINUSE, f"no port from {_PORTS[0]} to {_PORTS[-1]} is free")
