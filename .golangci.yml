version: "2"
run:
  build-tags: [drills, bench, live]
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
          files: ["!**/cmd/primetime/platform*.go", "!**/stacks/**", "!**/e2e/**"]
          deny:
            - {pkg: github.com/primetime-cli/primetime/stacks/aws, desc: use the interfaces in stacks}
            - {pkg: github.com/primetime-cli/primetime/stacks/cloud, desc: use the interfaces in stacks}
            - {pkg: github.com/primetime-cli/primetime/stacks/digitalocean, desc: use the interfaces in stacks}
            - {pkg: github.com/primetime-cli/primetime/stacks/hetzner, desc: use the interfaces in stacks}
            - {pkg: github.com/primetime-cli/primetime/stacks/hosts, desc: use the interfaces in stacks}
            - {pkg: github.com/primetime-cli/primetime/stacks/local, desc: use the interfaces in stacks}
    errcheck:
      exclude-functions:
        - (*os.Root).Remove
        - (*github.com/google/renameio/v2.PendingFile).Cleanup
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
