"""Reports, each one self-contained HTML page."""

from discframe.report.page import Finding, Page, Picture, Section, Table
from discframe.report.paper import paper_report
from discframe.report.study import study_report
from discframe.report.summary import match_summary, study_summary

__all__ = [
    "Finding",
    "Page",
    "Picture",
    "Section",
    "Table",
    "match_summary",
    "paper_report",
    "study_report",
    "study_summary",
]
