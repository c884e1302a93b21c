project:
  type: website
  render: ["*.ipynb", "*.qmd", "!tests/"]

format:
  html:
    theme: cosmo
    css: styles.css
    toc: true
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
      - section: Data and models
        contents:
          - auto: "/0[0-7]_*.ipynb"
      - section: The loop
        contents:
          - auto: "/0[89]_*.ipynb"
          - auto: "/1[0-9]_*.ipynb"
      - section: The tools
        contents:
          - auto: "/2[0-6]_*.ipynb"
      - section: Diagnosis
        contents:
          - auto: "/2[7-9]_*.ipynb"
          - auto: "/3[0-2]_*.ipynb"
      - section: Training well
        contents:
          - auto: "/3[3-9]_*.ipynb"
          - auto: "/40_*.ipynb"
      - section: Long runs
        contents:
          - auto: "/4[1-5]_*.ipynb"
      - section: Short runs
        contents:
          - auto: "/4[6-8]_*.ipynb"
      - section: Reference
        contents:
          - 49_all.ipynb
          - 50_demo.ipynb
          - auto: "/*.qmd"
      - section: Examples
        contents:
          - auto: "examples/*.ipynb"

metadata-files: [nbdev.yml]
