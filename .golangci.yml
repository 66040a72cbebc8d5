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
    - intrange
    - nolintlint
    - unconvert
    - usestdlibvars
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports run one way: programs, then pipelines, then parts, then envelope.
    depguard:
      rules:
        envelope:
          files: ["**/envelope/*.go", "!$test"]
          deny:
            - {pkg: github.com/metrelay/metrelay/topology, desc: envelope stands on nothing}
            - {pkg: github.com/metrelay/metrelay/internal, desc: envelope stands on nothing}
        parts:
          files:
            - "**/topology/*.go"
            - "**/internal/{alarm,answer,broker,bundle,catalog,command,identify,intake,journal,ledger,management}/*.go"
            - "**/internal/{match,quarantine,record,service,settings,spool,stations,when}/*.go"
            - "!$test"
          deny:
            - {pkg: github.com/metrelay/metrelay/internal/deliver$, desc: a part imports no pipeline}
            - {pkg: github.com/metrelay/metrelay/internal/dispatch$, desc: a part imports no pipeline}
            - {pkg: github.com/metrelay/metrelay/internal/downlink$, desc: a part imports no pipeline}
            - {pkg: github.com/metrelay/metrelay/internal/enrol$, desc: a part imports no pipeline}
            - {pkg: github.com/metrelay/metrelay/internal/feed$, desc: a part imports no pipeline}
            - {pkg: github.com/metrelay/metrelay/internal/health$, desc: a part imports no pipeline}
            - {pkg: github.com/metrelay/metrelay/internal/monitor$, desc: a part imports no pipeline}
            - {pkg: github.com/metrelay/metrelay/internal/outbox$, desc: a part imports no pipeline}
            - {pkg: github.com/metrelay/metrelay/internal/subscription$, desc: a part imports no pipeline}
            - {pkg: github.com/metrelay/metrelay/internal/uplink$, desc: a part imports no pipeline}
            - {pkg: github.com/metrelay/metrelay/internal/watch$, desc: a part imports no pipeline}
            - {pkg: github.com/metrelay/metrelay/internal/web$, desc: a part imports no pipeline}
        below-assembly:
          files: ["**/topology/*.go", "**/internal/*/*.go", "!$test"]
          deny:
            - {pkg: github.com/metrelay/metrelay/internal/server$, desc: only a program imports it}
            - {pkg: github.com/metrelay/metrelay/internal/station$, desc: only a program imports it}
        station:
          files:
            - "**/station-client/*.go"
            - "**/internal/{alarm,broker,catalog,command,identify,outbox,service,settings,spool,station,watch,when}/*.go"
            - "!$test"
          deny:
            - {pkg: github.com/metrelay/metrelay/topology$, desc: the agent links no server code}
            - {pkg: github.com/metrelay/metrelay/internal/journal$, desc: the agent links no server code}
            - {pkg: github.com/metrelay/metrelay/internal/ledger$, desc: the agent links no server code}
            - {pkg: github.com/metrelay/metrelay/internal/management$, desc: the agent links no server code}
            - {pkg: github.com/metrelay/metrelay/internal/server$, desc: the agent links no server code}
            - {pkg: github.com/metrelay/metrelay/internal/web$, desc: the agent links no server code}
        product:
          files: ["$all", "!$test", "!**/internal/lab/**", "!**/acceptance/**"]
          deny:
            - {pkg: github.com/metrelay/metrelay/internal/lab, desc: the lab is for tests}
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go
        linters: [gochecknoglobals]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
