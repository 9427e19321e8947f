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
      - mixtures.md
      - boosting.md
  - Fitting:
      - fitting.md
      - warnings.md
      - tables.md
      - files.md
      - standard-errors.md
      - questions.md
      - distribution.md
      - penalties.md
      - groups.md
      - plots.md
  - Kinds of model:
      - nonlinear.md
      - censoring.md
      - classes.md
      - ordered.md
      - outputs.md
      - densities.md
      - transforms.md
      - gaussianize.md
  - Derivations and code:
      - using-derivations.md
      - publishing.md
      - languages.md
      - styles.md
      - compact.md
      - building.md
      - networks.md
      - scikit-learn.md
      - boosters.md
      - dask.md
  - Reference:
      - reference.md
      - saving.md
      - specs.md
      - formulas.md
      - catalog.md
      - derivations/index.md
      - options.md
      - solvers.md
      - accuracy.md
      - calibration.md
      - performance.md
      - development.md
not_in_nav: /derivations/*.md
