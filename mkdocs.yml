site_name: lossfit
site_description: Regression losses and predictive distributions for targets that squared error gets wrong
use_directory_urls: false # so that site/ can be read without a server
hooks: [manual/hooks.py]
extra_css: [style.css]

theme:
  name: material
  font: false # no web fonts
  features: [navigation.sections, navigation.footer, content.code.copy]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: null
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            show_bases: false
            show_if_no_docstring: true
            show_labels: false
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - Overview: index.md
      - squared-error.md
      - choosing.md
      - command-line.md
  - Tables:
      - regressor.md
      - compare.md
      - distributions.md
      - metrics.md
      - files.md
      - explaining.md
      - mlp.md
      - scaling.md
  - Special labels:
      - watch-time.md
      - censoring.md
      - exposure.md
  - Your own training:
      - heads.md
      - networks.md
      - boosters.md
      - custom-heads.md
  - In production:
      - serving.md
      - onnx.md
      - model-files.md
      - drift.md
  - Mathematics:
      - families/index.md
      - families/point.md
      - families/quantile.md
      - families/tweedie.md
      - families/weighted-logistic.md
      - families/symmetric.md
      - families/lognormal-and-gamma.md
      - families/hurdles.md
      - families/beta.md
      - families/counts.md
      - families/von-mises.md
      - families/mixture.md
      - families/buckets.md
      - families/ordinal.md
      - families/watch-time.md
  - Reference:
      - reference/commands.md
      - reference/models.md
      - reference/heads.md
      - reference/distributions.md
      - reference/metrics.md
      - reference/adapters.md
      - limits.md
      - benchmarks.md
      - architecture.md
