"""Usage: aioquic_client.py HOST PORT AUTHORITY_PEM. Checks the echo on three streams at once."""

import asyncio
import random
import sys

from aioquic.asyncio import QuicConnectionProtocol
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.connection import QuicConnection


async def echo(client, length):
    sent = random.Random(length).randbytes(length)
    reader, writer = await client.create_stream()
    writer.write(sent)
    writer.write_eof()
    assert await reader.read() == sent
    return length


async def main(host, port, authority):
    address = (host, int(port))
    configuration = QuicConfiguration(alpn_protocols=["echo"], server_name="localhost")
    configuration.load_verify_locations(authority)
    # A connected socket hears only answers that come from the address that it asked.
    _, client = await asyncio.get_running_loop().create_datagram_endpoint(
        lambda: QuicConnectionProtocol(QuicConnection(configuration=configuration)),
        remote_addr=address,
    )
    client.connect(address)
    await client.wait_connected()
    print(*await asyncio.gather(*(echo(client, length) for length in (1, 5_000, 1_500_000))))
    client.close()


asyncio.run(asyncio.wait_for(main(*sys.argv[1:]), 60))
