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
  - Tour: index.md
  - Ideas: ideas.md
  - Tasks:
      - Databases: databases.md
      - Your data: data.md
      - Fitting: fitting.md
      - Forecasting: forecasting.md
      - Why, and how sure: explaining.md
      - Slides: slides.md
      - Collisions: collisions.md
      - Crystals: crystals.md
      - Choosing a network: choosing.md
      - Your own torch model: torch.md
      - Scale: scale.md
      - Shipping: shipping.md
      - Integer networks for triggers: triggers.md
      - Shrinking and equality: shrinking.md
      - Ground states: ground-states.md
      - Quantized networks: quantized.md
      - Theory: theory.md
  - The papers:
      - Reproducing them: reproduce.md
      - Zweig's thesis: thesis.md
      - Milanta's paper: milanta.md
      - Past the papers: beyond.md
  - Reference:
      - Python: reference.md
      - Command line: commands.md
      - Findings: findings.md
      - File formats and limits: formats.md
      - Performance: performance.md
      - Architecture and contributing: architecture.md
