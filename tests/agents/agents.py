"""Starts a real coding agent with a new home folder, an empty environment and a made-up key."""

import asyncio
import json
import os
import pty
import re
import shutil
import signal
import termios
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE

PACKAGES = Path(__file__).parents[2] / "build/agents/node_modules"
KEY = "made-up-key-0123456789abcdef"
_ESCAPES = re.compile(r"\x1b\[[0-9;?<>=]*[ -/]*[@-~]|\s")


class Agent:
    def __init__(self, folder, model):
        self.home, self.work, self.model, self.printed = folder / "agent", folder / "work", model, ""
        for each in (self.home / f".{self.name}", self.work, folder / "tmp"):
            each.mkdir(parents=True)
        path = f"{Path(shutil.which('node')).parent}:/usr/bin:/bin"
        self.env = {"HOME": str(self.home), "TMPDIR": str(folder / "tmp"), "PATH": path, "TERM": "xterm"}
        self.configure()

    @asynccontextmanager
    async def started(self, *calls, arguments=None, typed_at=False):
        """Runs on a terminal of its own. All that it started is killed at the end."""
        self.model.calls += calls
        self._terminal, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (50, 160))
        loop = asyncio.get_running_loop()
        loop.add_reader(self._terminal, self._read)
        process = await asyncio.create_subprocess_exec(
            *self.program,
            *(self.arguments if arguments is None else arguments),
            env=self.env,
            cwd=self.work,
            stdin=theirs if typed_at else DEVNULL,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
        )
        try:
            async with asyncio.timeout(45):
                yield process
        finally:
            print(self.printed[-3000:])
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
            loop.remove_reader(self._terminal)
            os.close(self._terminal)
            os.close(theirs)

    def _read(self):
        self.printed += os.read(self._terminal, 65536).decode(errors="replace")

    def shows(self, text):
        return _ESCAPES.sub("", text) in _ESCAPES.sub("", self.printed)

    def type(self, keys):
        os.write(self._terminal, keys.encode())


class Claude(Agent):
    name, arguments = "claude", ("-p", "Go.")

    @property
    def program(self):  # the package's install script only copies this file
        return [next(PACKAGES.glob("@anthropic-ai/claude-code-*/claude"))]

    def configure(self):
        off = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER")
        self.env |= {"ANTHROPIC_BASE_URL": self.model.url, "ANTHROPIC_API_KEY": KEY} | dict.fromkeys(off, "1")
        first_run = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [KEY[-20:]]},
            "projects": {str(self.work): {"hasTrustDialogAccepted": True}},
        }
        (self.home / ".claude.json").write_text(json.dumps(first_run))

    def shell(self, line):
        return "Bash", {"command": line}


class Codex(Agent):
    name, program = "codex", (PACKAGES / ".bin/codex",)
    arguments = ("exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust", "Go.")

    def configure(self):
        self.env["SCRIPTED_KEY"] = KEY
        (self.home / ".codex/config.toml").write_text(f"""
model = "gpt-5.5"
model_provider = "scripted"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
features.apps = false
[model_providers.scripted]
name = "scripted"
base_url = "{self.model.url}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"
""")

    async def trust_hooks(self):
        """As a person does under /hooks."""
        server = await asyncio.create_subprocess_exec(
            *self.program, "app-server", env=self.env, cwd=self.work, stdin=PIPE, stdout=PIPE
        )
        hello = {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "test", "version": "1"}}}
        for message in (hello, {"method": "initialized"}, {"id": 2, "method": "hooks/list", "params": {}}):
            server.stdin.write(f"{json.dumps(message)}\n".encode())
        while (reply := json.loads(await server.stdout.readline())).get("id") != 2:
            pass
        server.stdin.close()
        await server.wait()
        with (self.home / ".codex/config.toml").open("a") as config:
            for hook in reply["result"]["data"][0]["hooks"]:
                config.write(f'[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n')

    def shell(self, line, **more):
        return "exec_command", {"cmd": line, **more}


class Gemini(Agent):
    name, program, arguments = "gemini", (PACKAGES / ".bin/gemini",), ("--approval-mode", "yolo", "-p", "Go.")

    def configure(self):
        self.env |= {"GOOGLE_GEMINI_BASE_URL": self.model.url, "GEMINI_API_KEY": KEY}
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "model": {"name": "gemini-2.5-pro"},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
        }
        (self.home / ".gemini/settings.json").write_text(json.dumps(settings))
        (self.home / ".gemini/trustedFolders.json").write_text(json.dumps({str(self.work): "TRUST_FOLDER"}))

    def shell(self, line):
        return "run_shell_command", {"command": line}
