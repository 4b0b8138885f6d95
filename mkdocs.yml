site_name: wellposed
strict: true
theme:
  name: readthedocs
  highlightjs: false  # which would load from another host
validation:
  anchors: warn
exclude_docs: "*.py*"
nav:
  - index.md
  - Start:
      - signatures.md
      - commands.md
      - tables.md
      - tuning.md
  - Methods:
      - estimators.md
      - structured.md
      - multitask.md
      - sparse.md
      - dictionaries.md
      - faces.md
      - graphs.md
      - signals.md
      - inverse.md
      - ensembles.md
  - Look-up:
      - reference.md
      - translation.md
      - scale.md
      - formats.md
      - engine.md
      - benchmarks.md
      - reproduction.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: null
            extensions: [docs/docstrings.py]
            filters: ["!^_"]
            show_source: false
            show_root_heading: true
            show_submodules: false
