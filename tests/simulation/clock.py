"""Virtual time, and an event loop on it for each simulated process."""

import asyncio
import heapq
import itertools
from collections import deque

EPOCH = 1_800_000_000.0


class Clock:
    """True time, which is also Slack's. Time passes only when no process has anything to do."""

    def __init__(self):
        self.now = EPOCH
        self.loops = []
        self._agenda = []
        self._order = itertools.count()

    def after(self, seconds, happening, *arguments):
        self.at(self.now + seconds, happening, *arguments)

    def at(self, when, happening, *arguments):
        heapq.heappush(self._agenda, (when, next(self._order), happening, arguments))

    def tick(self):
        """Run one callback, and give the loop that it belonged to, if any."""
        for loop in self.loops:
            if loop.ready:
                loop.run_one()
                return loop
        when, _, happening, arguments = heapq.heappop(self._agenda)
        self.now = max(self.now, when)
        happening(*arguments)
        return None


class Task(asyncio.Task):
    """Hashed by its number and not its address, so that a set of tasks has the same order in a replay."""

    def __init__(self, coroutine, *, number, **options):
        self.number = number
        super().__init__(coroutine, **options)

    def __hash__(self):
        return self.number


class Loop(asyncio.AbstractEventLoop):
    def __init__(self, clock, on_error):
        self.ready, self.tasks = deque(), {}
        self.dead = False
        self._clock, self._on_error = clock, on_error
        self._numbers = itertools.count()
        clock.loops.append(self)

    def run_one(self):
        handle = self.ready.popleft()
        if not handle.cancelled():
            asyncio._set_running_loop(self)
            try:
                handle._run()
            finally:
                asyncio._set_running_loop(None)

    def kill(self):
        """Its tasks are unwound now, or the garbage collector would do it inside another process.

        From here on `dead` cuts them off from the database, Slack and the record.
        """
        self.dead = True
        self._clock.loops.remove(self)
        while self.tasks or self.ready:
            for task in list(self.tasks):
                task.cancel()
            for _ in range(len(self.ready)):
                self.run_one()

    async def reach(self, begin):
        """The only way out of a process. `begin(answer)` starts something that ends by calling `answer`."""
        if self.dead:
            raise asyncio.CancelledError
        future = self.create_future()

        def answer(result):
            if not future.done():
                (future.set_exception if isinstance(result, Exception) else future.set_result)(result)

        begin(answer)
        return await future

    def time(self):
        return self._clock.now

    def call_soon(self, callback, *args, context=None):
        self.ready.append(handle := asyncio.Handle(callback, args, self, context))
        return handle

    def call_later(self, delay, callback, *args, context=None):
        return self.call_at(self.time() + delay, callback, *args, context=context)

    def call_at(self, when, callback, *args, context=None):
        handle = asyncio.TimerHandle(when, callback, args, self, context)
        self._clock.at(when, self.ready.append, handle)
        return handle

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coro, **options):
        task = Task(coro, number=next(self._numbers), loop=self, **options)
        self.tasks[task] = None
        task.add_done_callback(self.tasks.pop)
        return task

    def run_in_executor(self, executor, function, *args):
        async def run():  # on the loop, since a real thread would not replay
            return function(*args)

        return self.create_task(run())

    def call_exception_handler(self, context):
        if not self.dead and "handle" in context:  # the rest come from the garbage collector, at no set time
            self._on_error(context["exception"])

    def get_debug(self):
        return False

    def is_running(self):
        return not self.dead

    def is_closed(self):
        return self.dead

    def _timer_handle_cancelled(self, handle):
        pass
