site_name: fedmolar
site_dir: build/manual
strict: true
use_directory_urls: false  # So that the pages also open straight from the disk.
theme:
  name: readthedocs
  highlightjs: false  # It would be fetched from the internet, which a hospital's machine may not reach.
extra_css: [manual.css]
hooks: [docs/generate_reference.py]
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  anchors: warn

nav:
  - Start here: index.md
  - For a privacy officer: privacy-officer.md
  - Tutorials:
      - tutorials/first-study.md
      - tutorials/radiographs-to-prediction.md
      - tutorials/three-hospitals.md
  - How-to guides:
      - how-to/prepare-data.md
      - how-to/crop.md
      - how-to/locator.md
      - how-to/label.md
      - how-to/run.md
      - how-to/experiments.md
      - how-to/after-a-run.md
      - how-to/predict.md
      - how-to/validate.md
      - how-to/coordinator.md
      - how-to/hospital.md
      - how-to/keys.md
      - how-to/nvflare-and-monai.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - reference/presets.md
      - reference/methods.md
      - reference/backbones.md
      - reference/tables.md
      - reference/images.md
      - reference/run-folder.md
      - reference/sharing.md
      - reference/python-api.md
  - Explanation:
      - results.md
      - explanation/report.md
      - explanation/statistics.md
      - explanation/exact.md
      - explanation/privacy.md
      - explanation/monitoring.md
      - architecture.md
