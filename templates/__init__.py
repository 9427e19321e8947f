"""The Jinja templates, installed as derive.templates."""
