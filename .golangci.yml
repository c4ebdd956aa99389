version: "2"
linters:
  default: standard
  disable:
    - govet # make lint runs go vet itself
  enable:
    - bodyclose
    - misspell
    - unconvert
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
  exclusions:
    rules:
      # Examples and tests close things as users do, with a plain defer.
      - linters: [errcheck]
        path: (_test\.go|^examples/)
        source: defer .*\.Close\(\)
      - linters: [bodyclose]
        path: _test\.go
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
