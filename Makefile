# docs/testing.md says what each target needs and checks.

# Without paths in it, one build cache serves every checkout and the image.
export GOFLAGS := $(sort $(shell go env GOFLAGS) -trimpath)

VERSION   ?= $(shell git describe --tags --always --dirty)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
DIST      ?= dist
CROSS     ?= darwin/arm64 windows/amd64
SEED      ?= 1

# The newest version whose schemas are built into kubectl-validate.
KUBERNETES := 1.30

MODULES := . bench
STAMP   := -X github.com/orderd/orderd/internal/version.release=$(VERSION)
# Compiles sooner, for programs whose speed does not matter.
HASTY   := all=-N -l -dwarf=false
# -race also checks each unsafe pointer. SQLite is translated C and full of them,
# so that check would double the time of a test. Races are still detected in it:
# compiling it with -race=false is faster yet, but makes the detector report races that are none.
RACE    := -race -gcflags=modernc.org/...=-d=checkptr=0

# The race detector would add minutes to these long tables in active/, so it gets only the rows
# with an account for each order. Those reach the lines that no other test does.
PACING_TABLES := TestABackendThatFailsAtRandomIsNotSlowed TestABackendThatQueuesSettlesNearWhatItCanDo \
	TestADeadBackendIsSparedAndCatchesUp TestAThrottlingBackendGetsLittleMoreThanItTakes TestOrdersThatAlwaysFailHoldUpNoOther

# -count=1, as Go's test cache knows nothing of images, installed programs or the Makefile.
TAGGED := -vet=off -tags integration -count=1 -timeout 20m
# For suites that only drive other processes, which the race detector cannot see into.
TEST_BLACK_BOX := CGO_ENABLED=0 go test $(TAGGED)
TAGGED_FILES    = $(filter-out ./test/failover/% ./test/cluster/%,$(shell grep -rl --include='*_test.go' '^//go:build integration' .))

# Turns names of tests into a pattern for -run or -skip.
exactly = '^($(subst $() ,|,$(strip $(1))))$$'
# Selects the tests that are in these files.
tests-in = -run $(call exactly,$(shell sed -En 's/^func (Test[[:alnum:]_]*).*/\1/p' $(1))) $(sort $(dir $(1)))

# Builds tools that a module pins into bin/. The standard library is compiled already.
install-tools = CGO_ENABLED=0 GOBIN="$(CURDIR)/bin" go -C $(1) install -ldflags='-s -w' -gcflags='$(HASTY)' -gcflags=std= $(2)

GENERATED := gen examples/primes/gen active/internal/gen server/internal/gateway/gen
TEMPLATES := buf.gen.yaml server/internal/gateway/buf.gen.yaml

.PHONY: build test test-bench lint proto-check manifests-check python-check cross generate tools standins integration-local integration current-compose soak dist clean

build:
	CGO_ENABLED=0 go build -o bin/ ./cmd/...

# The README's command, with the race detector. `make lint` runs the whole of vet.
test:
	go test ./... $(RACE) -vet=off -timeout 20m -skip $(call exactly,$(PACING_TABLES))
	go test ./active $(RACE) -vet=off -run $(call exactly,$(PACING_TABLES))/an_account_each
	CGO_ENABLED=0 go test ./active -vet=off -run $(call exactly,$(PACING_TABLES))

test-bench:
	go -C bench test ./... $(RACE) -vet=off

# RACE only reuses the packages that `make test` compiles.
lint: tools
	for module in $(MODULES); do ( \
		cd $$module && export GOFLAGS="$$GOFLAGS $(RACE)" && \
		go vet -tags integration ./... && \
		"$(CURDIR)/bin/golangci-lint" run --build-tags integration ./... \
	) || exit; done

# The underscore hides the generated copy from ./...
proto-check: tools
	bin/buf lint
	bin/buf breaking proto --against proto/released.binpb
	rm -rf bin/_fresh
	for template in $(TEMPLATES); do bin/buf generate --template $$template --output bin/_fresh || exit; done
	for dir in $(GENERATED); do \
		diff -r $$dir bin/_fresh/$$dir || { echo "$$dir/ is out of date: run make generate"; exit 1; }; \
	done

# Each of the two tools has a module of its own, because their dependencies conflict.
# kubectl-validate gets no network, or it would ask the cluster in your kubeconfig for its schemas.
manifests-check:
	$(call install-tools,tools/kustomize,tool)
	$(call install-tools,tools/kubectl-validate,tool)
	set -e; for dir in deploy/kubernetes/*; do \
		built=bin/manifests-$${dir##*/}.yaml; \
		bin/kustomize build $$dir --output $$built; \
		unshare --map-root-user --net bin/kubectl-validate --version $(KUBERNETES) $$built; \
	done

# The older Python examples have no annotations. Nor has grpc, or the generated stubs.
TYPED_PYTHON := $(addprefix examples/python/,fetcher.py grpc_backend.py ledger.py)
python-check:
	flake8 --max-line-length 140 $(TYPED_PYTHON)
	mypy --strict --ignore-missing-imports --allow-subclassing-any --cache-dir /dev/null $(TYPED_PYTHON)

cross:
	$(MAKE) dist DIST=bin/cross PLATFORMS='$(CROSS)' GCFLAGS='$(HASTY)'

generate: tools
	rm -rf $(GENERATED)
	for template in $(TEMPLATES); do bin/buf generate --template $$template || exit; done

# The optimiser is kept for the packages in which the linter spends its time.
# The tests build grpcurl and apidiff for themselves.
tools:
	$(call install-tools,tools,-gcflags=golang.org/x/tools/...= -gcflags=honnef.co/...= \
		$(filter-out %/grpcurl %/apidiff,$(shell go -C tools list tool)))

standins:
	test/cluster/standins.sh

# A build tag only adds files, so the tests in them are picked by name, and none of `make test` runs again.
# The failover tests run by themselves: beside others on two cores, a mere connection can outlast orderd's timeouts.
integration-local:
	go test $(RACE) $(TAGGED) $(call tests-in,$(filter-out ./test/%,$(TAGGED_FILES)))
	$(TEST_BLACK_BOX) $(call tests-in,$(filter ./test/%,$(TAGGED_FILES)))
	$(TEST_BLACK_BOX) ./test/failover

# The race detector watches the Go client, which carries the load through the faults.
integration: integration-local
	go test $(RACE) $(TAGGED) -v ./test/cluster -seed $(SEED)

# Go names the program after its package, which is cmd.
current-compose:
	$(call install-tools,tools/compose,tool)
	mv bin/cmd bin/docker-compose
	TEST_COMPOSE="$(CURDIR)/bin/docker-compose" go test -tags integration -count=1 -v -timeout 20m ./test/cluster -seed $(SEED)

soak:
	go test -tags integration -count=1 -v -timeout 3h -run TestFaults ./test/cluster -seed $(SEED) -rate 1000 -workers 256 \
		-faults 100 -orders 500000 -step-faults 100 -step-orders 500000

dist:
	rm -f "$(DIST)"/orderd_*.tar.gz "$(DIST)"/orderd_*.zip
	set -e; for platform in $(PLATFORMS); do ( \
		export CGO_ENABLED=0 GOOS=$${platform%/*} GOARCH=$${platform#*/}; \
		name=orderd_$(VERSION)_$${GOOS}_$$GOARCH; \
		go build -gcflags='$(GCFLAGS)' -ldflags='-s -w $(STAMP)' -o "$(DIST)/$$name/" ./cmd/...; \
		cp -R README.md docs proto "$(DIST)/$$name"; \
		cd "$(DIST)"; \
		if [ $$GOOS = windows ]; then zip -qr $$name.zip $$name; else tar -czf $$name.tar.gz $$name; fi; \
		rm -r $$name; \
	); done
	cd "$(DIST)" && shasum -a 256 orderd_* > SHA256SUMS

clean:
	rm -rf bin dist
