"""Reports, each one self-contained HTML page."""

from discframe.report.page import Finding, Page, Picture, Section, Table
from discframe.report.paper import paper_report

__all__ = ["Finding", "Page", "Picture", "Section", "Table", "paper_report"]
