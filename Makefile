GO ?= go
TESTFLAGS ?=
VERSION ?= $(shell git describe --tags --dirty 2>/dev/null || echo dev)
COMMIT ?= $(shell git rev-parse --short=12 HEAD 2>/dev/null || echo unknown)

PYTHON_SOURCES = $(shell find examples -name '*.py')
SHELL_SOURCES = .ci/run $(shell find .ci cmd examples runner -name '*.sh')

.PHONY: build demo test lint clean

# bin/tfrun, one static binary.
build:
	CGO_ENABLED=0 $(GO) build -trimpath -ldflags '-X main.version=$(VERSION) -X main.commit=$(COMMIT)' -o bin/tfrun ./cmd/tfrun

# The quickstart job: in containers where Docker answers, else as plain processes.
demo: build
	@GO='$(GO)' sh examples/quickstart/demo.sh

# A test that can't get its engine skips, or fails if CI=true.
test:
	$(GO) test -timeout 20m $(TESTFLAGS) ./...

# Needs golangci-lint 2, ruff, mypy, shellcheck and actionlint on PATH; .ci/run installs them.
lint:
	golangci-lint run ./...
	$(GO) mod tidy -diff
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 $(GO) build ./...
	ruff check examples
	ruff format --check examples
	for source in $(PYTHON_SOURCES); do mypy --config-file examples/mypy.ini "$$source" || exit; done
	shellcheck $(SHELL_SOURCES)
	actionlint examples/ci/github-actions.yml

clean:
	rm -rf bin
