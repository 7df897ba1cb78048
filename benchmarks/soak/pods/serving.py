"""Serves an application, which dies between two turns of its event loop, so never between an act and its receipt."""

import asyncio
from typing import Any

import uvicorn

from benchmarks.soak.pods.mortal import come_alive


def serve(app: Any) -> None:
    async def main() -> None:
        come_alive(asyncio.get_running_loop().call_soon_threadsafe)
        await uvicorn.Server(uvicorn.Config(app, host="0.0.0.0", port=8000)).serve()

    asyncio.run(main())
