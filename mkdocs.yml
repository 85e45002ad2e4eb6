site_name: Clearwing
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Start: index.md
  - Using it:
      - jit.md
      - python.md
      - functions.md
      - differences.md
      - migrating.md
      - kernels.md
  - Speed:
      - explain.md
      - rewriting.md
      - performance.md
      - benchmarks.md
  - With other tools:
      - scikit-learn.md
      - source-backends.md
      - xla.md
      - dask.md
      - source-maps.md
  - Reference:
      - api.md
      - architecture.md
