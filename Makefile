# The node program is static, and the CLI needs no C compiler.
export CGO_ENABLED := 0

GO_BUILD := go build -trimpath -buildvcs=false
ARCH := $(shell go env GOARCH)
SUDO := $(shell [ "$$(id -u)" = 0 ] || echo sudo)
INSTALL_TOOLS := $(SUDO) env "PATH=$(PATH):/usr/sbin:/sbin" e2e/install-tools.sh
GO_TEST := go test -trimpath -count=1 $(if $(SUDO),-exec 'sudo -E env "PATH=$(PATH)"')
export PRIMETIME_BINARY := $(CURDIR)/bin/primetime
LINTER := bin/golangci-lint
LINTER_VERSION := v2.16.0

PACKAGING := cmd/primetime/packaging
PREFIX := /usr/local
TARGETS := linux_amd64 linux_arm64 darwin_amd64 darwin_arm64
# Rented nodes are x86, and a local fleet's are of the CLI's own kind.
NODES := $(sort amd64 $(ARCH))

.PHONY: build install dist demo test drills bench live-test lint conformance

build:
	rm -f $(filter-out $(NODES:%=internal/nodebin/dist/%.gz),$(wildcard internal/nodebin/dist/*.gz))
	for arch in $(NODES); do \
		GOOS=linux GOARCH=$$arch $(GO_BUILD) -ldflags='-s -w' -o bin/primetime-node ./cmd/primetime-node && \
		gzip -n -1 <bin/primetime-node >internal/nodebin/dist/$$arch.gz || exit; \
	done
	$(GO_BUILD) -ldflags='-s -w' -o bin/primetime ./cmd/primetime

# The old program is removed first, since it may be running.
install: build
	$(PACKAGING)/stage.sh bin/primetime bin/stage
	if mkdir -p $(PREFIX)/bin 2>/dev/null && [ -w $(PREFIX)/bin ]; then as=; else as=$(SUDO); fi; \
		$$as mkdir -p $(PREFIX) && $$as rm -f $(PREFIX)/bin/primetime && $$as cp -R bin/stage/bin bin/stage/share $(PREFIX)

dist: NODES := $(sort $(NODES) $(patsubst linux_%,%,$(filter linux_%,$(TARGETS))))
dist: build
	rm -rf dist && mkdir dist
	for target in $(TARGETS); do \
		GOOS=$${target%_*} GOARCH=$${target#*_} $(GO_BUILD) -ldflags='-s -w' -o bin/primetime-$$target ./cmd/primetime && \
		$(PACKAGING)/pack.sh bin/primetime-$$target $${target%_*} $${target#*_} || exit; \
	done
	cd dist && sha256sum primetime_* >SHA256SUMS

demo: build
	@$(INSTALL_TOOLS) host
	bin/primetime demo examples/shop

test: build
	@$(INSTALL_TOOLS) host test
	$(GO_TEST) $$(go list ./... | grep -v /e2e)
	$(GO_TEST) -timeout 30m ./e2e

drills: build
	@$(INSTALL_TOOLS) host test drills
	SPECS=$(abspath $(SPECS)) $(GO_TEST) -p 1 -tags drills -run '^TestDrill$(DRILL)' -v -timeout 5h ./stacks/cloud ./e2e

bench: build
	@$(INSTALL_TOOLS) host test bench
	$(GO_TEST) -p 1 -tags bench -run '^TestBench$(BENCH)' -v -timeout 120m ./stacks/cloud ./e2e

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
