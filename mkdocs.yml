site_name: derive
site_description: Type a density or a loss; get a worked derivation and a fast NumPy solver.
strict: true

markdown_extensions:
  - tables
  - toc:
      permalink: true
  - pymdownx.superfences
  - pymdownx.arithmatex:
      generic: true

extra_javascript:
  - https://cdn.jsdelivr.net/npm/mathjax@3/es5/tex-chtml.js
extra_css:
  - site.css

nav:
  - index.md
  - Models:
      - your-own-loss.md
      - catalog.md
      - specs.md
      - densities.md
      - fitting.md
      - penalties.md
      - classes.md
      - curves.md
      - censoring.md
      - ordered.md
      - standard-errors.md
      - distribution.md
  - transforms.md
  - Derivations:
      - using-derivations.md
      - styles.md
      - derivations/index.md
  - Integrations:
      - tables.md
      - scikit-learn.md
      - boosters.md
      - networks.md
      - dask.md
      - plots.md
  - Reference:
      - accuracy.md
      - performance.md
      - reference.md
      - development.md
not_in_nav: /derivations/*.md
