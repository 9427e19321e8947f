"""Steps to LaTeX, Markdown, text and PDF."""
