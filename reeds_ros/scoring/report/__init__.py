"""report.html: one file that needs no network and no script."""

from reeds_ros.scoring.report.page import report_html

__all__ = ["report_html"]
