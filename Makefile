GO ?= go
TESTFLAGS ?=
PACKAGES ?= ./...
VERSION ?= $(shell git describe --tags --dirty 2>/dev/null || echo dev)
COMMIT ?= $(shell git rev-parse --short=12 HEAD 2>/dev/null || echo unknown)

PYTHON_SOURCES = $(shell find examples -name '*.py')
SHELL_SOURCES = .ci/run $(shell find .ci cmd examples runner -name '*.sh' -o -name '*.bash')

PREFIX ?= /usr/local
PLATFORMS ?= linux_amd64 linux_arm64 darwin_amd64 darwin_arm64
BUILD = CGO_ENABLED=0 $(GO) build -trimpath -ldflags '-s -w -X main.version=$(VERSION) -X main.commit=$(COMMIT)'

.PHONY: build install dist demo test lint bench soak fuzz clean

# bin/tfrun, one static binary.
build:
	$(BUILD) -o bin/tfrun ./cmd/tfrun

# The manual page and the completion scripts, laid out as under a prefix.
bin/share: build
	rm -rf $@
	mkdir -p $@/man/man1 $@/bash-completion/completions $@/zsh/site-functions $@/fish/vendor_completions.d
	bin/tfrun man >$@/man/man1/tfrun.1
	bin/tfrun completion bash >$@/bash-completion/completions/tfrun
	bin/tfrun completion zsh >$@/zsh/site-functions/_tfrun
	bin/tfrun completion fish >$@/fish/vendor_completions.d/tfrun.fish

install: bin/share
	mkdir -p '$(DESTDIR)$(PREFIX)/bin' '$(DESTDIR)$(PREFIX)/share'
	install -m 755 bin/tfrun '$(DESTDIR)$(PREFIX)/bin/tfrun'
	cp -R bin/share/. '$(DESTDIR)$(PREFIX)/share'

# An archive for each platform, and their checksums.
dist: bin/share
	rm -rf dist bin/dist
	mkdir -p dist bin/dist
	cp -R README.md docs bin/share bin/dist
	for platform in $(PLATFORMS); do \
		GOOS=$${platform%_*} GOARCH=$${platform#*_} $(BUILD) -o bin/dist/tfrun ./cmd/tfrun && \
		tar -C bin/dist -czf dist/tfrun_$(VERSION)_$$platform.tar.gz tfrun README.md docs share || exit; \
	done
	cd dist && $$(command -v sha256sum || echo shasum -a 256) *.tar.gz >checksums.txt

# The quickstart job: in containers where Docker answers, else as plain processes.
demo: build
	@GO='$(GO)' sh examples/quickstart/demo.sh

# A test that can't get its engine skips, or fails if CI=true.
test:
	$(GO) test -timeout 20m $(TESTFLAGS) $(PACKAGES)

# Needs golangci-lint 2, ruff, mypy, shellcheck and actionlint on PATH; .ci/run installs them.
lint:
	golangci-lint run ./...
	$(GO) mod tidy -diff
	ruff check examples
	ruff format --check examples
	for source in $(PYTHON_SOURCES); do mypy --config-file examples/mypy.ini "$$source" || exit; done
	shellcheck $(SHELL_SOURCES)
	actionlint examples/ci/github-actions.yml

# Needs root, Docker, containerd and docker-compose. BENCH picks some, like BENCH=Life/16.
bench: build
	$(GO) test ./runner/internal/bench -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 1x -timeout 2h

soak:
	TFRUN_SOAK_JOBS=$(or $(JOBS),500) $(GO) test ./runner/internal/e2e -run Soak -count 1 -v -timeout 2h

# Each fuzz target in turn. A finding is saved under testdata, where it stays as a test.
fuzz:
	grep -r --include '*_test.go' -o '^func Fuzz[A-Za-z]*' cmd runner | while IFS=: read -r file target; do \
		$(GO) test "./$${file%/*}" -run '^$$' -fuzz "^$${target#func }$$" -fuzztime $(or $(FUZZTIME),30s) -fuzzminimizetime 10x || exit; \
	done

clean:
	rm -rf bin dist
