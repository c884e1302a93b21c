project:
  type: website
  render: ["*.ipynb", "*.qmd", "!tests/"]

format:
  html:
    theme: { light: cosmo, dark: darkly }
    css: styles.css
    toc: true
    html-math-method: mathml
    code-overflow: wrap
    grid: { sidebar-width: 250px, body-width: 1050px, margin-width: 190px, gutter-width: 1rem }

website:
  page-navigation: true
  navbar:
    background: primary
    search: true
  sidebar:
    style: docked
    collapse-level: 1
    contents:
      - index.ipynb
      - how_to.ipynb
      - section: The heart
        contents:
          - auto: "/[01][0-9]_*.ipynb"
      - section: Training well
        contents:
          - auto: "training/*.ipynb"
      - section: Tools
        contents:
          - auto: "tools/*.ipynb"
      - section: Inside check
        contents:
          - auto: "tools/check/*.ipynb"
      - section: Long runs and short ones
        contents:
          - auto: "scale/*.ipynb"
      - section: Inside checkpoints
        contents:
          - auto: "scale/checkpoint/*.ipynb"
      - section: Examples
        contents:
          - auto: "examples/*.ipynb"
      - section: Reference
        contents:
          - auto: "reference/*.ipynb"
          - auto: "/*.qmd"
      - section: Internals
        contents:
          - auto: "internals/*.ipynb"
          - auto: "internals/data/*.ipynb"
          - auto: "internals/engine/*.ipynb"
          - auto: "internals/state/*.ipynb"
          - auto: "internals/display/*.ipynb"

metadata-files: [nbdev.yml]
