"""The report: tables and figures of a whole store on one page."""
