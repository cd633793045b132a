"""Taking turns in a folder."""

import asyncio
import subprocess
import sys
from pathlib import Path

from plait.adapters.sandbox.folder_locks import lock_folders


async def take_turn(locks: Path, *folders: Path) -> None:
    async with lock_folders(map(str, folders), locks):
        await asyncio.sleep(0)


async def waiting_for_turn(locks: Path, *folders: Path) -> asyncio.Task[None]:
    task = asyncio.create_task(take_turn(locks, *folders))
    await take_turn(locks, locks / "unrelated")
    await take_turn(locks, locks / "unrelated")
    assert not task.done()
    return task


def test_a_folder_is_the_same_folder_through_a_link(tmp_path: Path) -> None:
    async def scenario() -> None:
        async with lock_folders([str(tmp_path / "real")], tmp_path):
            waiter = await waiting_for_turn(tmp_path, tmp_path / "link")
        await waiter

    (tmp_path / "link").symlink_to("real")
    asyncio.run(scenario())


def test_a_cancelled_waiter_gives_back_the_turns_it_had(tmp_path: Path) -> None:
    async def scenario() -> None:
        async with lock_folders([str(tmp_path / "b")], tmp_path):
            waiter = await waiting_for_turn(tmp_path, tmp_path / "b", tmp_path / "a")
            waiter.cancel()
            await take_turn(tmp_path, tmp_path / "a")

    asyncio.run(scenario())


def test_another_process_keeps_its_turn_until_it_dies(tmp_path: Path) -> None:
    program = """
import asyncio, pathlib, sys
from plait.adapters.sandbox.folder_locks import lock_folders
async def hold():
    async with lock_folders([sys.argv[1]], pathlib.Path(sys.argv[1])):
        input("holding\\n")
asyncio.run(hold())
"""

    async def scenario(holder: subprocess.Popen[bytes]) -> None:
        assert holder.stdout and holder.stdout.readline() == b"holding\n"
        waiter = await waiting_for_turn(tmp_path, tmp_path)
        holder.kill()
        await waiter

    with subprocess.Popen(
        [sys.executable, "-c", program, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as p:
        asyncio.run(scenario(p))
