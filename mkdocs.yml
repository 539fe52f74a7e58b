site_name: setwise
strict: true
theme:
  name: readthedocs
  highlightjs: false
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  paper_figures.py
  guides.py
  __pycache__/
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_source: false
            inherited_members: true
            separate_signature: true
            docstring_options: {warnings: false}
nav:
  - Jobs:
      - A database: databases.md
      - A table of sets: index.md
      - A dated log: forecasting.md
      - Slides: slides.md
      - Collisions: collisions.md
      - Crystals: crystals.md
      - Survival times: survival.md
  - Operating a model:
      - The weekly job: weekly.md
      - Why, and how sure: explaining.md
      - Choosing a network: choosing.md
      - Scale: scale.md
      - Shipping: shipping.md
      - Integer networks for triggers: triggers.md
      - Shrinking and equality: shrinking.md
      - Your own torch model: torch.md
  - The papers:
      - Ideas: ideas.md
      - Zweig's thesis: thesis.md
      - Milanta's paper: milanta.md
      - Reproducing them: reproduce.md
      - Ground states: ground-states.md
      - Quantized networks: quantized.md
      - Theory: theory.md
  - Reference:
      - Your data: data.md
      - Fitting: fitting.md
      - Python: reference.md
      - Command line: commands.md
      - Findings: findings.md
      - File formats and limits: formats.md
      - Performance: performance.md
      - Architecture: architecture.md
