version: "2"

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gochecknoglobals
    - gochecknoinits
    - gocognit
    - intrange
    - lll
    - nolintlint
    - unconvert
    - usestdlibvars
  settings:
    gocognit: {min-complexity: 25}
    lll: {line-length: 120, tab-width: 4}
    nolintlint:
      require-explanation: true
      require-specific: true
    # A group imports only those below it; docs/architecture.md shows the layers.
    depguard:
      rules:
        envelope:
          files: ["**/envelope/*.go", "!$test"]
          deny:
            - {pkg: github.com/metrelay/metrelay/topology, desc: it stands above or beside}
            - {pkg: github.com/metrelay/metrelay/internal, desc: it stands above or beside}
            - {pkg: github.com/metrelay/metrelay/consumer, desc: it stands above or beside}
        below-consumer:
          files: ["**/internal/{report,rabbit,program}/**", "!$test"]
          deny:
            - {pkg: github.com/metrelay/metrelay/consumer, desc: it stands above or beside}
        parts:
          files: ["**/topology/*.go", "**/consumer/*.go", "**/internal/{api,report,rabbit,program}/**", "!$test"]
          deny:
            - {pkg: github.com/metrelay/metrelay/internal/server, desc: it stands above or beside}
            - {pkg: github.com/metrelay/metrelay/internal/monitor, desc: it stands above or beside}
            - {pkg: github.com/metrelay/metrelay/internal/admin, desc: it stands above or beside}
            - {pkg: github.com/metrelay/metrelay/internal/centre, desc: it stands above or beside}
            - {pkg: github.com/metrelay/metrelay/internal/agent, desc: it stands above or beside}
            - {pkg: github.com/metrelay/metrelay/internal/deliver, desc: it stands above or beside}
        pipelines:
          files: ["**/internal/{centre,deliver}/**", "!$test"]
          deny:
            - {pkg: github.com/metrelay/metrelay/internal/server, desc: it stands above or beside}
            - {pkg: github.com/metrelay/metrelay/internal/monitor, desc: it stands above or beside}
            - {pkg: github.com/metrelay/metrelay/internal/admin, desc: it stands above or beside}
            - {pkg: github.com/metrelay/metrelay/internal/agent, desc: it stands above or beside}
        agent:
          files: ["**/internal/agent/**", "**/station-client/*.go", "!$test"]
          deny:
            - {pkg: github.com/metrelay/metrelay/internal/server, desc: it stands above or beside}
            - {pkg: github.com/metrelay/metrelay/internal/monitor, desc: it stands above or beside}
            - {pkg: github.com/metrelay/metrelay/internal/admin, desc: it stands above or beside}
            - {pkg: github.com/metrelay/metrelay/internal/centre, desc: it stands above or beside}
            - {pkg: github.com/metrelay/metrelay/internal/rabbit/management, desc: it stands above or beside}
            - {pkg: github.com/metrelay/metrelay/topology, desc: it stands above or beside}
        services:
          files: ["**/internal/{monitor,admin}/**", "!$test"]
          deny:
            - {pkg: github.com/metrelay/metrelay/internal/server, desc: it stands above or beside}
        metctl:
          files: ["**/metctl/*.go", "**/internal/{config,admin}/**", "!$test"]
          deny:
            - {pkg: github.com/metrelay/metrelay/internal/server, desc: metctl shares only api and config with it}
            - {pkg: github.com/metrelay/metrelay/internal/monitor, desc: metctl shares only api and config with it}
        product:
          files: ["$all", "!$test", "!**/internal/lab/**", "!**/acceptance/**"]
          deny:
            - {pkg: github.com/metrelay/metrelay/internal/lab, desc: the lab is for tests}
  exclusions:
    presets: [std-error-handling]
    rules:
      # A struct's tag cannot be split.
      - source: '`(toml|json):".*`$'
        linters: [lll]
      - path: _test\.go
        linters: [gochecknoglobals]

formatters:
  enable: [gofumpt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
