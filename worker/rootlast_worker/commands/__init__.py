"""The command line. Stdout carries only responses; all other output goes to stderr."""

import argparse
import faulthandler
import gc
import json
import os
import pkgutil
import sys
import threading
import time
from pathlib import Path
from typing import TextIO

from rootlast_worker.runtime.cleanup import clean_up_at_exit
from rootlast_worker.runtime.preload import import_worker_modules

# Each function takes the JSON request and returns the JSON response.
COMMANDS = {
    "inspect": "rootlast_worker.commands.inspect:inspect_plugins",
    "modules": "rootlast_worker.commands.project:list_modules",
    "preview": "rootlast_worker.commands.dry_run:preview_run",
    "replay": "rootlast_worker.commands.dry_run:replay_shard",
    "repair": "rootlast_worker.commands.repair:repair_shards",
    "probe": "rootlast_worker.commands.probe:probe_environment",
    "show": "rootlast_worker.commands.show:show_dataset",
    "show_table": "rootlast_worker.commands.show_table:show_table",
}


def main() -> None:
    parser = _create_parser()
    arguments = parser.parse_args()
    if arguments.command in ("pool", "standby"):
        # Imports create no garbage. The pool enables collection again before it forks.
        gc.disable()
    if arguments.command == "standby":
        import_worker_modules(has_table=arguments.table)
        if not (line := sys.stdin.buffer.readline()):
            os._exit(0)
        arguments = parser.parse_args(json.loads(line))
    response_stream = os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    faulthandler.enable()
    if arguments.command == "pool":
        from rootlast_worker.runners.pool import run_pool

        exit_code = run_pool(
            arguments.plan_uri, arguments.plan_sha256, arguments.processes, response_stream
        )
    else:
        threading.Thread(target=_exit_when_orphaned, args=[os.getppid()], daemon=True).start()
        exit_code = _handle_request(arguments.command, arguments.request, response_stream)
    response_stream.flush()
    sys.stderr.flush()
    # User code may have started non-daemon threads, which would block a normal exit.
    os._exit(exit_code)


def _exit_when_orphaned(parent_pid: int) -> None:
    """Polls the parent PID. EOF cannot signal the caller's exit: stdin closes after the request."""
    while os.getppid() == parent_pid:
        time.sleep(0.2)
    os._exit(1)


def _create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m rootlast_worker")
    commands = parser.add_subparsers(dest="command", required=True)
    pool = commands.add_parser("pool")
    pool.add_argument("plan_uri")
    pool.add_argument("plan_sha256")
    pool.add_argument("--processes", type=int, default=os.cpu_count())
    standby = commands.add_parser(
        "standby", help="import the pool's modules, then read its arguments from stdin as JSON"
    )
    standby.add_argument("--table", action="store_true")
    for name in COMMANDS:
        commands.add_parser(name).add_argument(
            "request", nargs="?", type=Path, help="path of the JSON request (default: stdin)"
        )
    return parser


def _handle_request(command: str, request_file: Path | None, response_stream: TextIO) -> int:
    from rootlast_worker.errors import describe_error

    try:
        request = json.loads(request_file.read_bytes() if request_file else sys.stdin.buffer.read())
        clean_up_at_exit()
        response = pkgutil.resolve_name(COMMANDS[command])(request)
        text = json.dumps(response, allow_nan=False)
    except (Exception, SystemExit) as error:
        response = {"error": describe_error(error)}
        text = json.dumps(response)
    print(text, file=response_stream)
    return 1 if "error" in response else 0
