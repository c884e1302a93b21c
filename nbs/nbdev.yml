project:
  output-dir: _docs

website:
  title: "miniai"
  site-url: "/"
  description: "A PyTorch training library small enough to read in an afternoon"
  repo-branch: main
  repo-url: ""

format-links:
  - html
  - format: commonmark
    text: Markdown
