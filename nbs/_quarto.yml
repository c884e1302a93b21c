project:
  type: website
  render: ["*.ipynb", "*.qmd", "!tests/"]

format:
  html:
    theme: cosmo
    css: styles.css
    toc: true
    code-overflow: wrap
    grid: { body-width: 1000px }

website:
  page-navigation: true
  navbar:
    background: primary
    search: true
  sidebar:
    style: floating
    contents:
      - index.ipynb
      - section: Chapters
        contents:
          - auto: "/[0-9]*.ipynb"
      - section: Reference
        contents:
          - auto: "/*.qmd"
      - section: Examples
        contents:
          - auto: "examples/*.ipynb"

metadata-files: [nbdev.yml]
