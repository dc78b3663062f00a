"""The actor from which warm workers take their jobs."""

import asyncio
import math
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple


class Ticket(NamedTuple):
    """A `TrainRequest` by the name of its run."""

    run: str
    until: int | None


class Desk:
    """A lane is a team of workers that train one run together. Its first worker speaks for it."""

    def __init__(self) -> None:
        self._runs: dict[str, Any] = {}
        self._waiting: deque[Ticket] = deque()
        self._open: set[Ticket] = set()  # waiting, or held by a lane
        self._held: dict[int, tuple[int, list[Ticket]]] = {}  # by lane: its turn, and what it took then
        self._crew = 0  # counts the groups of workers, so that a dead one's last request takes nothing
        self._is_closed = False
        self._error: BaseException | None = None
        self._changed = asyncio.Condition()

    async def shelve(self, runs: dict[str, Any]) -> None:
        """By each run's name, a reference to a mapping that holds it; or None, once it is no longer needed."""
        self._runs |= runs

    async def train(self, tickets: Sequence[Ticket]) -> BaseException | None:
        """Returns once all are done, or with the error that has stopped the crew."""
        async with self._changed:
            self._waiting.extend(ticket for ticket in tickets if ticket not in self._open)
            self._open.update(tickets)
            self._changed.notify_all()
            await self._changed.wait_for(lambda: self._error or self._open.isdisjoint(tickets))
            return self._error

    async def take(self, crew: int, lane: int, turn: int, leads: bool, lanes: int, most: int) -> list[Any]:
        """The lane's next tickets, each with the reference to its run. To ask is to say that the last are done."""
        async with self._changed:
            if leads and crew == self._crew:
                self._open.difference_update(self._held.pop(lane, (0, []))[1])
                self._changed.notify_all()
                await self._changed.wait_for(lambda: self._waiting or self._is_closed or crew != self._crew)
            if leads and crew == self._crew:
                fraction = min(most, math.ceil(len(self._waiting) / lanes))
                self._held[lane] = turn, [self._waiting.popleft() for _ in range(fraction)]
                self._changed.notify_all()
            await self._changed.wait_for(lambda: crew != self._crew or self._held.get(lane, [None])[0] == turn)
            return [(ticket, self._runs[ticket.run]) for ticket in self._held[lane][1]] if crew == self._crew else []

    async def recall(self) -> dict[int, list[Ticket]]:
        """The crew is gone: what each of its lanes held goes back to the front."""
        async with self._changed:
            held = {lane: tickets for lane, (_, tickets) in self._held.items()}
            self._waiting.extendleft(ticket for tickets in held.values() for ticket in tickets)
            self._held.clear()
            self._crew += 1
            self._changed.notify_all()
            return held

    async def needs_workers(self) -> bool:
        """Waits until there is a job, or there will be none."""
        async with self._changed:
            await self._changed.wait_for(lambda: self._waiting or self._is_closed)
            return not self._is_closed

    async def withdraw(self, tickets: Sequence[Ticket]) -> None:
        async with self._changed:
            self._waiting = deque(ticket for ticket in self._waiting if ticket not in tickets)
            self._open.difference_update(tickets)
            self._changed.notify_all()

    async def close(self, error: BaseException | None = None) -> None:
        async with self._changed:
            self._is_closed, self._error = True, self._error or error
            self._changed.notify_all()

    async def last(self) -> None:
        """Never returns: its caller learns when the desk is gone."""
        await asyncio.Event().wait()
