# The node program is static, and the CLI needs no C compiler.
export CGO_ENABLED := 0

GO_BUILD := go build -trimpath -buildvcs=false
ARCH := $(shell go env GOARCH)
SUDO := $(shell [ "$$(id -u)" = 0 ] || echo sudo)
GO_TEST := go test -trimpath -count=1 $(if $(SUDO),-exec 'sudo -E env "PATH=$(PATH)"')
export PRIMETIME_BINARY := $(CURDIR)/bin/primetime
LINTER := bin/golangci-lint
LINTER_VERSION := v2.15.0

.PHONY: build demo test drills bench live-test lint conformance

build:
	for arch in $(sort amd64 $(ARCH)); do \
		GOOS=linux GOARCH=$$arch $(GO_BUILD) -ldflags='-s -w' -o bin/primetime-node ./cmd/primetime-node && \
		gzip -n -1 <bin/primetime-node >internal/nodebin/dist/$$arch.gz || exit; \
	done
	$(GO_BUILD) -ldflags='-s -w' -o bin/primetime ./cmd/primetime

demo: build
	@$(SUDO) e2e/install-tools.sh host
	bin/primetime demo examples/shop

test: build
	@$(SUDO) e2e/install-tools.sh host test
	$(GO_TEST) -p 1 -timeout 30m ./...

drills: build
	@$(SUDO) e2e/install-tools.sh host test drills
	SPECS=$(abspath $(SPECS)) $(GO_TEST) -p 1 -tags drills -run '^TestDrill$(DRILL)' -v -timeout 120m ./stacks/cloud ./e2e

bench: build
	@$(SUDO) e2e/install-tools.sh host test bench
	$(GO_TEST) -tags bench -run '^TestBench$(BENCH)' -v -timeout 120m ./e2e

# This makes real servers, and is billed.
live-test: build
	@test -n "$(PROVIDER)" || { echo "usage: make live-test PROVIDER=hetzner|digitalocean|aws [REGION=name]" >&2; exit 2; }
	go test -trimpath -count=1 -tags live -run '^TestLive$$' -v -timeout 120m ./e2e

lint: $(LINTER)
	go vet -trimpath -tags drills,bench,live ./...
	$(LINTER) run

$(LINTER):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)

# With SPECS set, the stand-ins check each request against the vendor's description.
conformance:
	@test -n "$(SPECS)" || { echo "usage: make conformance SPECS=dir" >&2; exit 2; }
	SPECS=$(abspath $(SPECS)) go test -trimpath -count=1 ./internal/cloudflare ./stacks/cloud
