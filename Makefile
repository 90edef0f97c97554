# docs/testing.md says what each target needs and checks.

# Without paths in it, one build cache serves every checkout and the image.
export GOFLAGS := $(sort $(shell go env GOFLAGS) -trimpath)

VERSION   ?= $(shell git describe --tags --always --dirty)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
DIST      ?= dist
SEED      ?= 1

MODULES := . $(patsubst %/go.mod,%,$(wildcard bench/go.mod))
STAMP   := -X github.com/orderd/orderd/internal/version.release=$(VERSION)

GENERATED := gen examples/primes/gen active/internal/gen

.PHONY: build test lint proto-check cross generate tools integration soak dist clean

build:
	CGO_ENABLED=0 go build -o bin/ ./cmd/...

test:
	for module in $(MODULES); do go -C $$module test -race ./... || exit; done

# -race only reuses the packages that `make test` compiles.
lint: tools
	for module in $(MODULES); do ( \
		cd $$module && export GOFLAGS="$$GOFLAGS -race" && \
		go vet -tags integration ./... && \
		"$(CURDIR)/bin/golangci-lint" run --build-tags integration ./... \
	) || exit; done

proto-check: tools
	bin/buf lint
	bin/buf breaking proto --against proto/released.binpb
	rm -rf bin/fresh
	bin/buf generate --output bin/fresh
	for dir in $(GENERATED); do \
		diff -r $$dir bin/fresh/$$dir || { echo "$$dir/ is out of date: run make generate"; exit 1; }; \
	done

# Nothing runs these builds, so they skip the optimiser.
cross:
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build -gcflags='all=-N -l -dwarf=false' ./cmd/...
	CGO_ENABLED=0 GOOS=windows GOARCH=amd64 go build -gcflags='all=-N -l -dwarf=false' ./cmd/...

generate: tools
	rm -rf $(GENERATED)
	bin/buf generate

tools:
	GOBIN="$(CURDIR)/bin" go -C tools install -ldflags='-s -w' tool

dist:
	rm -f "$(DIST)"/orderd_*.tar.gz "$(DIST)"/orderd_*.zip
	set -e; for platform in $(PLATFORMS); do ( \
		export CGO_ENABLED=0 GOOS=$${platform%/*} GOARCH=$${platform#*/}; \
		name=orderd_$(VERSION)_$${GOOS}_$$GOARCH; \
		go build -ldflags='-s -w $(STAMP)' -o "$(DIST)/$$name/" ./cmd/...; \
		cp -R README.md docs proto "$(DIST)/$$name"; \
		cd "$(DIST)"; \
		if [ $$GOOS = windows ]; then zip -qr $$name.zip $$name; else tar -czf $$name.tar.gz $$name; fi; \
		rm -r $$name; \
	); done
	cd "$(DIST)" && shasum -a 256 orderd_* > SHA256SUMS

clean:
	rm -rf bin dist
