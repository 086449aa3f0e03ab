site_name: binsearch
site_dir: build/site
use_directory_urls: false  # so that the pages also open from the disk
strict: true
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
markdown_extensions: [pymdownx.highlight, pymdownx.superfences, {toc: {permalink: true}}]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: {warn_missing_types: false}
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - tutorial.md
  - Guides:
      - searching.md
      - joins.md
      - building.md
      - remote.md
      - incident.md
      - catalog.md
      - recipes.md
  - Files in detail:
      - keys.md
      - formats.md
      - text-input.md
      - command-line.md
      - guarantees.md
      - classic.md
      - speed.md
  - Binlogs in detail:
      - binlog.md
      - binlog-live.md
      - binlog-repair.md
      - binlog-export.md
  - Catalogs in detail:
      - catalog-tables.md
      - catalog-settings.md
      - catalog-remote.md
      - catalog-index.md
      - catalog-backends.md
  - API:
      - api.md
      - api-binlog.md
      - api-catalog.md
  - For maintainers:
      - architecture.md
      - storage.md
      - platforms.md
