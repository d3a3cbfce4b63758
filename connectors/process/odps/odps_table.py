"""The job's table, reached with the job's keys and endpoints and no others."""

import re
from typing import Any

from odps_sdk import odps
from odps_step import SERVICE_ERRORS, Failure, Parameters, describe
from odps_types import kind, leaves


class Table:
    def __init__(self, parameters: Parameters, own_project: str = "") -> None:
        """`own_project` is where the account works, if that is not the table's project."""
        project = _name("project", parameters.needed("project"))
        *schemas, name = (_name("table", it) for it in parameters.needed("table").split(".", 1))
        schema = schemas[0] if schemas else None
        # With it, each statement says that its names have schemas, whatever the tenant's setting.
        odps.options.enable_schema = schema is not None
        server = _url("odpsServer", parameters.needed("odpsServer"))
        tunnel = parameters.text("tunnelServer")
        self.is_compressed = parameters.flag("isCompress")
        self.attempts = parameters.number("maxRetryTime", default=4, most=10)
        odps.options.retry_times = self.attempts - 1
        self.client = odps.ODPS(
            account=_account(parameters),
            project=own_project or project,
            endpoint=server,
            logview_host=server,
        )
        self.tunnel = odps.tunnel.TableTunnel(
            self.client, project=project, endpoint=_url("tunnelServer", tunnel) if tunnel else None
        )
        self.model = self.client.get_table(name, project=project, schema=schema)
        self.model.reload()
        if self.model.is_virtual_view:
            raise Failure("this is a view, which the tunnel does not serve; name a table")
        self.sql_name = self.model.full_table_name
        self.columns: list[Any] = self.model.table_schema.simple_columns
        self.partition_columns: list[Any] = self.model.table_schema.partitions or []

    def column(self, name: str) -> Any:
        columns = self.columns + self.partition_columns
        for column in columns:
            if column.name.lower() == name.lower():
                return column
        names = ", ".join(column.name for column in columns)
        raise Failure(f"`column` names `{name}`, which the table lacks; it has {names}")

    def listed(self, parameters: Parameters) -> list[str]:
        """The job's `column`, with `*` spelt out."""
        names = parameters.texts("column")
        if not names:
            raise Failure('`column` is empty; list the columns, or write ["*"]')
        return [column.name for column in self.columns] if names == ["*"] else names

    def check_calendar(self, parameters: Parameters, columns: list[Any]) -> None:
        """With these keys, DataX takes a DATE for an instant in another zone than the job's."""
        if any(kind(leaf) == "date" for column in columns for leaf in leaves(column.type)):
            parameters.choice("useDateWithCalendar", "true")
            remedy = "remove it: a DATE is a calendar date here, and is never shifted"
            parameters.refuse("calendarTimeZone", remedy)

    def check_columns(self, session: Any) -> None:
        """The tunnel's batches carry no schema, so other columns would be taken for these."""
        expected, found = (
            [(column.name.lower(), column.type) for column in columns]
            for columns in (self.columns, session.schema.simple_columns)
        )
        if expected != found:
            raise Failure("the table's columns have changed meanwhile; run the job afresh")

    def run_statements(self, parameters: Parameters, key: str) -> None:
        for index, statement in enumerate(parameters.texts(key)):
            try:
                self.client.execute_sql(statement)
            except SERVICE_ERRORS as error:
                # Never a passing fault, since the statement may have run.
                cause = describe(Failure(error))
                raise Failure(f"`{key}[{index}]` has failed: {cause}") from error


def _account(parameters: Parameters) -> Any:
    for key in ("accountProvider", "accountType"):
        parameters.choice(key, "aliyun")
    keys = parameters.needed("accessId"), parameters.needed("accessKey")
    token = parameters.text("securityToken")
    return odps.accounts.StsAccount(*keys, token) if token else odps.accounts.CloudAccount(*keys)


def _name(key: str, name: str) -> str:
    if not re.fullmatch(r"\w+", name):
        raise Failure(f"`{key}` is no plain name; write only letters, digits and `_`")
    return name


def _url(key: str, text: str) -> str:
    if not re.fullmatch(r"https?://[^/@\s]+(/\S*)?", text):
        raise Failure(f"`{key}` is no endpoint; write it as https://HOST/PATH")
    return text
