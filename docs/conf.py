"""Sphinx's settings."""

project = "svmstudy"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
myst_heading_anchors = 3
default_role = "literal"
autodoc_default_options = {"members": True, "exclude-members": "set_fit_request, set_score_request"}
autodoc_typehints = "none"
napoleon_use_ivar = True
strip_signature_backslash = True  # or `fits_` would lose its underscore
napoleon_use_rtype = False
