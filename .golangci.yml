version: "2"
run:
  build-tags: [drills, bench]
  timeout: 20m
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, misspell, nolintlint, rowserrcheck, unconvert, unparam, usestdlibvars, wastedassign]
  settings:
    depguard:
      rules:
        pulumi-stays-in-stacks:
          files: ["!**/stacks/*.go"]
          deny:
            - {pkg: github.com/pulumi, desc: only the stacks package drives Pulumi}
        nothing-above-knows-the-provider:
          files: ["!**/cmd/primetime/platform_*.go"]
          deny:
            - {pkg: github.com/primetime-cli/primetime/stacks/local, desc: use the interfaces in stacks}
    errcheck:
      exclude-functions:
        - (*os.Root).Remove
        - (*github.com/google/renameio/v2.PendingFile).Cleanup
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
