"""Operators for Airflow 3. Each returns the job's report, and is safe to retry."""

from ._operators import CopyOperator, RunOperator

__all__ = ["CopyOperator", "RunOperator"]
