"""The operators, and what makes their retries safe."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from airflow.sdk import BaseHook, BaseOperator, Context

from .. import CopyOptions, Report, RunOptions, copy, run
from . import _connections


class _JobOperator(BaseOperator):  # type: ignore[misc]
    _is_running = False

    @contextmanager
    def _attempt(self, context: Context, options: Mapping[str, object]) -> Iterator[dict[str, Any]]:
        """Yields the `options` with the run id of this attempt."""
        task = context["ti"]
        # Clearing a task raises its `max_tries`, and so makes it a new run and no retry.
        parts = [task.dag_id, task.run_id, context["dag_run"].start_date]
        parts += [task.task_id, task.map_index, task.max_tries]
        is_retry = task.try_number > task.max_tries - (self.retries or 0) + 1
        self._is_running = True
        try:
            yield {"run_id": " ".join(map(str, parts)), "retry": is_retry, **options}
        finally:
            self._is_running = False

    def on_kill(self) -> None:
        """Airflow calls it in a signal handler, so the exception arises in the waiting call."""
        if self._is_running:
            self._is_running = False
            raise InterruptedError("Airflow has stopped the task")


class CopyOperator(_JobOperator):
    """Runs `datax_arrow.copy`.

    With the connection of a database, an end is a table's name, or empty for all tables. With that
    of a store it is a path there, and with none it is whatever `copy` takes.
    """

    template_fields = ("source", "target", "source_conn_id", "target_conn_id", "options")

    def __init__(
        self,
        *,
        source: str = "",
        target: str = "",
        source_conn_id: str | None = None,
        target_conn_id: str | None = None,
        options: CopyOptions | None = None,
        **arguments: Any,
    ) -> None:
        super().__init__(**arguments)
        self.source, self.source_conn_id = source, source_conn_id
        self.target, self.target_conn_id = target, target_conn_id
        self.options = options or {}

    def execute(self, context: Context) -> Report:
        source, reading = _end(self.source_conn_id, self.source)
        target, writing = _end(self.target_conn_id, self.target)
        with self._attempt(context, self.options) as options:
            options["read"] = {**reading, **options.get("read", {})}
            options["write"] = {**writing, **options.get("write", {})}
            return copy(source, target, **options)


class RunOperator(_JobOperator):
    """Runs `datax_arrow.run`. Each of `connections` defines variables such as `NAME_host`."""

    template_fields = ("job", "variables", "connections", "options")

    def __init__(
        self,
        *,
        job: str | Mapping[str, object],
        variables: Mapping[str, object] | None = None,
        connections: Mapping[str, str] | None = None,
        options: RunOptions | None = None,
        **arguments: Any,
    ) -> None:
        super().__init__(**arguments)
        self.job = job
        self.variables = variables or {}
        self.connections = connections or {}
        self.options = options or {}

    def execute(self, context: Context) -> Report:
        variables: dict[str, object] = {}
        for name, conn_id in self.connections.items():
            variables |= _connections.variables(name, BaseHook.get_connection(conn_id))
        variables |= self.variables
        with self._attempt(context, self.options) as options:
            return run(self.job, variables, **options)


def _end(conn_id: str | None, name: str) -> tuple[str, dict[str, object]]:
    return _connections.end(BaseHook.get_connection(conn_id), name) if conn_id else (name, {})
