"""A stand-in for the service: holds a busy sandbox and a warm one until it is killed."""

import asyncio
import sys

from tests.sandbox.support import held, job, pool_on, until


async def main():
    async with pool_on(sys.argv[1], warm=1) as pool, held(pool) as sandbox:
        sandbox.start(job("print(end='!'); import time; time.sleep(600)"), {})
        await sandbox.receive()
        await until(lambda: pool.stats().idle == 1)
        print("holding", flush=True)
        await asyncio.sleep(600)


if __name__ == "__main__":
    asyncio.run(main())
