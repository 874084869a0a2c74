"""`report.html`: one file that needs no network and no other file."""

from entscene.report._comparison import write_comparison
from entscene.report._pictures import images_in
from entscene.report._result import write_report

__all__ = ["images_in", "write_comparison", "write_report"]
