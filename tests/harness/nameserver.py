"""A DNS server on loopback, so that no test asks any other."""

import socket
import threading

from dnslib import AAAA, QTYPE, RCODE, RR, A, DNSRecord

SILENT = "silent"


class Nameserver:
    def __init__(self):
        # A name's addresses, or SILENT for a name whose queries get no answer.
        self.zone = {}
        self.queries = []
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 0))
        self.address = "{}:{}".format(*self._socket.getsockname())
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        while True:
            packet, client = self._socket.recvfrom(4096)
            query = DNSRecord.parse(packet)
            name = str(query.q.qname).rstrip(".").lower()
            self.queries.append(name)
            if self.zone.get(name) == SILENT:
                continue
            reply = query.reply()
            reply.header.rcode = RCODE.NOERROR if name in self.zone else RCODE.NXDOMAIN
            for address in self.zone.get(name, []):
                kind, record = (QTYPE.AAAA, AAAA) if ":" in address else (QTYPE.A, A)
                if kind == query.q.qtype:
                    reply.add_answer(RR(query.q.qname, kind, rdata=record(address), ttl=0))
            self._socket.sendto(reply.pack(), client)
