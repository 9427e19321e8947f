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

validation:
  anchors: warn
  omitted_files: warn

nav:
  - Home: index.md
  - Tutorials:
      - your-own-loss.md
      - check-your-gradient.md
      - survival.md
      - curves.md
      - normal-scores.md
      - backpropagation.md
      - networks.md
      - mixtures.md
      - boosting.md
  - Guides:
      - fitting.md
      - groups.md
      - warnings.md
      - standard-errors.md
      - distribution.md
      - questions.md
      - penalties.md
      - censoring.md
      - classes.md
      - ordered.md
      - outputs.md
      - densities.md
      - transforms.md
      - using-derivations.md
      - languages.md
      - styles.md
      - compact.md
      - tables.md
      - plots.md
      - scikit-learn.md
      - boosters.md
      - dask.md
  - Reference:
      - reference.md
      - options.md
      - specs.md
      - catalog.md
      - derivations/index.md
      - accuracy.md
      - performance.md
      - development.md
not_in_nav: /derivations/*.md
